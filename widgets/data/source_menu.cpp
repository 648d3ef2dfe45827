#include "widgets/data/source_menu.h"

#include <QFileDialog>

#include "engine/io/file_formats.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

SourceMenu::SourceMenu(const QString& title, QWidget* parent) : QMenu(title, parent) {
    const auto emitIfChosen = [this](const Path& path) {
        if (!path.empty()) Q_EMIT chosen({path});
    };
    addAction(tr("A &Table, Text or Arrays…"), this, [=] { emitIfChosen(askForDataFile(parent->window())); });
    addAction(tr("A &Folder of Images…"), this, [=] { emitIfChosen(askForDataFolder(parent->window())); });
    addSection(tr("Generated"));
    addAction(tr("&Spirals"), this, [this] { Q_EMIT chosen({.generator = Generator::Spirals}); });
    addAction(tr("A &Wide-Range Regression"), this, [this] { Q_EMIT chosen({.generator = Generator::WideRange}); });
    addAction(tr("&Dates to Rewrite"), this, [this] { Q_EMIT chosen({.generator = Generator::Dates}); });
    addAction(tr("Coloured S&hapes"), this, [this] { Q_EMIT chosen({.generator = Generator::Shapes}); });
}

Path askForDataFile(QWidget* parent) {
    const std::string globs =
        globsOf({FileKind::TabularData, FileKind::Gzip, FileKind::Npz, FileKind::Npy, FileKind::Safetensors});
    // IDX files, such as MNIST's, have no extension.
    const QString filters = SourceMenu::tr("Tables, text and arrays (%1 *images*ubyte*);;All files (*)").arg(qs(globs));
    return QFileDialog::getOpenFileName(parent, SourceMenu::tr("Choose Data"), {}, filters).toStdString();
}

Path askForDataFolder(QWidget* parent) {
    return QFileDialog::getExistingDirectory(parent,
                                             SourceMenu::tr("Choose a Folder, with a Sub-Folder for Each Class"))
        .toStdString();
}

QString shortName(const Path& path) {
    return qs((path.has_filename() ? path : path.parent_path()).filename().string());
}

}  // namespace mantissa
