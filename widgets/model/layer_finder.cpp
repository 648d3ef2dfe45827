#include "widgets/model/layer_finder.h"

#include <QApplication>
#include <QBoxLayout>
#include <QKeyEvent>

#include "engine/model/catalogue.h"
#include "engine/model/modules.h"
#include "widgets/common/controls.h"
#include "widgets/common/layer_filter.h"
#include "widgets/common/qt_strings.h"
#include "widgets/model/graph_edits.h"

namespace mantissa {

LayerFinder::LayerFinder(EditorState& editor, QWidget* window) : QFrame(window), editor_(editor) {
    setWidgetNames(this, "finder", tr("Find a layer"));
    setWidgetNames(text_, "findText", tr("A layer's name, a pattern or a class"));
    setWidgetNames(list_, "foundLayers", tr("The layers that match"));
    count_->setObjectName("foundCount");
    setPolicy_->setObjectName("policyForFound");
    text_->setProperty("role", "prompt");
    text_->setPlaceholderText(tr("A name, a pattern such as block*_conv, or a class"));
    text_->installEventFilter(this);
    list_->setProperty("role", "log");
    list_->setModel(rows_);
    list_->setUniformItemSizes(true);
    list_->setEditTriggers(QListView::NoEditTriggers);
    list_->setTextElideMode(Qt::ElideLeft);
    list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    // The focus stays in the text, which passes the arrow keys on.
    list_->setFocusPolicy(Qt::NoFocus);
    setPolicy_->setFocusPolicy(Qt::NoFocus);
    setPolicy_->setToolTip(tr("Ctrl+Enter"));

    auto* footer = new QHBoxLayout;
    footer->addWidget(count_, 1);
    footer->addWidget(setPolicy_);
    auto* layout = new QVBoxLayout(this);
    layout->addWidget(text_);
    layout->addWidget(list_, 1);
    layout->addLayout(footer);
    hide();

    connect(text_, &QLineEdit::textChanged, this, &LayerFinder::search);
    connect(list_, &QListView::clicked, this, &LayerFinder::goTo);
    connect(setPolicy_, &QPushButton::clicked, this, &LayerFinder::choosePolicy);
    // The matches may no longer exist.
    connect(&editor, &EditorState::analysisChanged, this, [this] { isVisible() ? search() : void(); });
    connect(qApp, &QApplication::focusChanged, this, [this](const QWidget*, const QWidget* focused) {
        if (focused != nullptr && focused->window() == this->window() && !isAncestorOf(focused)) hide();
    });
}

void LayerFinder::open() {
    const int line = fontMetrics().height();
    const QSize size = QSize(36 * line, 22 * line).boundedTo(parentWidget()->size() * 0.9);
    setGeometry({QPoint((parentWidget()->width() - size.width()) / 2, 3 * line), size});
    if (isHidden()) previousFocus_ = QApplication::focusWidget();
    search();
    show();
    raise();
    text_->selectAll();
    text_->setFocus();
}

void LayerFinder::dismiss() {
    if (previousFocus_) previousFocus_->setFocus();
    hide();
}

void LayerFinder::search() {
    const LayerFilter filter(text_->text());
    const std::string exactName = text_->text().trimmed().toStdString();
    matches_.clear();
    policyTakers_.clear();
    QStringList rows;
    int best = 0;
    for (const Layer* layer : editor_.layersInOrder()) {
        if (!filter.matches(layer->name, displayClassOf(*layer))) continue;
        if (layer->name == exactName) best = static_cast<int>(rows.size());
        matches_.push_back(layer->name);
        if (layer->className != kInputClass) policyTakers_.push_back(layer->name);
        rows << qs(layer->name + "   ·  " + displayClassOf(*layer));
    }
    rows_->setStringList(rows);
    list_->setCurrentIndex(rows_->index(best));
    count_->setText(tr("%L1 of %L2 layers").arg(matches_.size()).arg(editor_.project().graph.layers.size()));
    setPolicy_->setText(tr("Set Their Policy in “%1”…").arg(qs(editor_.variant().name).replace('&', "&&")));
    setPolicy_->setEnabled(!policyTakers_.empty());
}

void LayerFinder::goTo(const QModelIndex& match) {
    if (!match.isValid()) return;
    const std::string layer = matches_.at(match.row());
    dismiss();
    editor_.selectLayers({layer});
    Q_EMIT layerFound(layer);
}

void LayerFinder::choosePolicy() {
    if (policyTakers_.empty()) return;
    const QPoint where = text_->mapToGlobal(text_->rect().bottomLeft());
    dismiss();
    GraphEdits(editor_).choosePolicyFor(policyTakers_, parentWidget(), where);
}

bool LayerFinder::eventFilter(QObject* watched, QEvent* event) {
    const bool isPress = event->type() == QEvent::KeyPress;
    if (!isPress && event->type() != QEvent::ShortcutOverride) return QFrame::eventFilter(watched, event);
    const auto* const key = static_cast<QKeyEvent*>(event);
    const bool isEnter = key->key() == Qt::Key_Return || key->key() == Qt::Key_Enter,
               moves = QList{Qt::Key_Up, Qt::Key_Down, Qt::Key_PageUp, Qt::Key_PageDown}.contains(key->key());
    if (!isEnter && !moves && key->key() != Qt::Key_Escape) return false;
    event->accept();  // No shortcut of the window takes the key.
    if (!isPress) return true;
    if (moves) {
        QApplication::sendEvent(list_, event);
    } else if (isEnter) {
        key->modifiers().testFlag(Qt::ControlModifier) ? choosePolicy() : goTo(list_->currentIndex());
    } else {
        dismiss();
    }
    return true;
}

}  // namespace mantissa
