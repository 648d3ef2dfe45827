#include "app/window/manual_dialog.h"

#include <QDialog>
#include <QPushButton>
#include <QVBoxLayout>

#include "app/window/qt_paths.h"
#include "engine/support/installation.h"
#include "widgets/markdown_view.h"

namespace mantissa {
namespace {

QDialog* makeManualDialog(QWidget* window) {
    const QUrl contents = QUrl::fromLocalFile(toString(manualFolder() / "README.md")).resolved(QUrl("#documentation"));
    auto* manual = new QDialog(window);
    manual->setObjectName("manual");
    manual->setWindowTitle(QObject::tr("Mantissa's Manual"));
    manual->setAttribute(Qt::WA_DeleteOnClose);
    auto* pages = new MarkdownView(contents);
    auto* back = new QPushButton(QObject::tr("Back"));
    back->setObjectName("manualBack");
    back->setEnabled(false);
    QObject::connect(pages, &QTextBrowser::backwardAvailable, back, &QWidget::setEnabled);
    QObject::connect(back, &QPushButton::clicked, pages, &QTextBrowser::backward);
    auto* home = new QPushButton(QObject::tr("Contents"));
    QObject::connect(home, &QPushButton::clicked, pages, &QTextBrowser::home);

    auto* buttons = new QHBoxLayout;
    for (QPushButton* button : {back, home}) {
        button->setAutoDefault(false);
        buttons->addWidget(button);
    }
    buttons->addStretch();
    auto* layout = new QVBoxLayout(manual);
    layout->addLayout(buttons);
    layout->addWidget(pages);
    manual->resize(manual->sizeHint());
    pages->setFocus();
    return manual;
}

}  // namespace

void showManual(QWidget* window) {
    auto* manual = window->findChild<QDialog*>("manual");
    if (manual == nullptr) manual = makeManualDialog(window);
    manual->show();
    manual->raise();
    manual->activateWindow();
}

}  // namespace mantissa
