#include "widgets/common/stage.h"

#include <QKeyEvent>
#include <QPushButton>
#include <QSplitter>

#include "widgets/common/controls.h"
#include "widgets/common/page_layout.h"

namespace mantissa {
namespace {

void replaceInParent(QWidget* old, QWidget* replacement) {
    if (auto* const splitter = qobject_cast<QSplitter*>(old->parentWidget())) {
        splitter->replaceWidget(splitter->indexOf(old), replacement);
    } else {
        delete old->parentWidget()->layout()->replaceWidget(old, replacement);
    }
}

}  // namespace

Stage::Stage(QWidget* card, bool closable) : QWidget(pageOf(card)), card_(card), isClosable_(closable) {
    setObjectName("enlarged");
    setAutoFillBackground(true);
    QVBoxLayout* const layout = makePageLayout(this);
    if (closable) {
        QPushButton* const back = makeLink(tr("Back to the Page"), "leaveStage");
        connect(back, &QPushButton::clicked, this, &QObject::deleteLater);
        layout->addWidget(back, 0, Qt::AlignRight);
    }
    const QPointer<QWidget> focused = card->focusWidget();
    placeholder_->setSizePolicy(card->sizePolicy());
    replaceInParent(card, placeholder_);
    layout->addWidget(card, 1);
    card->show();
    parentWidget()->installEventFilter(this);
    setGeometry(parentWidget()->rect());
    show();
    if (closable) (focused ? focused.data() : this)->setFocus();
}

Stage::~Stage() {
    if (!card_ || !placeholder_) return;  // The page itself is being deleted.
    const QPointer<QWidget> focused = card_->focusWidget();
    replaceInParent(placeholder_, card_);
    delete placeholder_;
    card_->show();
    if (isClosable_ && focused) focused->setFocus();
}

void Stage::toggle(QWidget* card) {
    auto* const stage = qobject_cast<Stage*>(card->parentWidget());
    if (stage == nullptr && !card->isWindow()) {
        new Stage(card, true);
    } else if (stage != nullptr && stage->isClosable_) {
        stage->deleteLater();
    }
}

bool Stage::eventFilter(QObject*, QEvent* event) {
    if (event->type() == QEvent::Resize) setGeometry(parentWidget()->rect());
    return false;
}

void Stage::keyPressEvent(QKeyEvent* event) {
    if (event->key() == Qt::Key_Escape && isClosable_) return deleteLater();
    QWidget::keyPressEvent(event);
}

}  // namespace mantissa
