#include "app/window/about_dialog.h"

#include <QDialog>
#include <QDialogButtonBox>
#include <QGridLayout>
#include <QTabWidget>

#include "app/window/qt_paths.h"
#include "engine/support/installation.h"
#include "widgets/common/labels.h"
#include "widgets/icons.h"
#include "widgets/markdown_view.h"

namespace mantissa {

void showAbout(QWidget* window, const Path& store) {
    QDialog dialog(window);
    dialog.setWindowTitle(QObject::tr("About Mantissa"));
    auto* logo = new GlyphLabel(Glyph::Logo);
    logo->setFixedSize(56, 56);
    QLabel* locations =
        makeParagraph(QObject::tr("A workbench for mixed-precision training.\nRuns are kept in %1\nThe manual is in %2")
                          .arg(toString(store), toString(manualFolder())));
    locations->setTextInteractionFlags(Qt::TextSelectableByMouse);
    auto* licences = new QTabWidget;
    licences->addTab(new MarkdownView(QUrl("qrc:/docs/licences.md")), QObject::tr("Licences"));
    licences->addTab(new MarkdownView(QUrl("qrc:/LICENSE")), QObject::tr("Mantissa's own"));
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    QObject::connect(buttons, &QDialogButtonBox::rejected, &dialog, &QDialog::reject);

    auto* layout = new QGridLayout(&dialog);
    layout->setHorizontalSpacing(14);
    layout->addWidget(logo, 0, 0, 2, 1, Qt::AlignTop);
    layout->addWidget(makeLabel("Mantissa " MANTISSA_VERSION, "title"), 0, 1);
    layout->addWidget(locations, 1, 1);
    layout->addWidget(licences, 2, 0, 1, 2);
    layout->addWidget(buttons, 3, 0, 1, 2);
    layout->setRowStretch(2, 1);
    dialog.resize(QSize(40, 34) * dialog.fontMetrics().height());
    dialog.exec();
}

}  // namespace mantissa
