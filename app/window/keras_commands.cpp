#include "app/window/keras_commands.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QMessageBox>

#include "engine/files/export/keras_export.h"
#include "widgets/parts.h"

namespace mantissa {
namespace {

constexpr int kMessageMilliseconds = 8000;

}  // namespace

KerasCommands::KerasCommands(QMenu* menu, EditorState& editor, ProjectFiles& files, DiskWorker& disk,
                             QStatusBar& status)
    : QObject(menu), editor_(editor), files_(files), disk_(disk), status_(status) {
    menu->addAction(tr("Export as &Keras Model…"), this, &KerasCommands::exportModel)->setObjectName("exportKeras");
    menu->addAction(tr("&Copy the Variant as Keras Code"), this, [this] { copyCode(Framework::Keras); })
        ->setObjectName("copyKeras");
    menu->addAction(tr("Copy the Variant as &PyTorch Code"), this, [this] { copyCode(Framework::PyTorch); })
        ->setObjectName("copyPyTorch");
}

void KerasCommands::exportModel() {
    files_.finishTyping();
    const Project project = editor_.project();
    const Variant variant = editor_.variant();
    if (const auto fault = whyRefused([&] { requireExportable(project, variant); })) {
        Q_EMIT disk_.failed(asSentence("the model cannot be exported: " + *fault));
        return;
    }
    const Path path = askWhereToSave(status_.window(), tr("Export as Keras Model"), tr("Keras models (*.keras)"),
                                     titleOf(project), "keras");
    if (path.empty()) return;
    disk_.run([this, project, variant, path] {
        return [this, project, variant, path, notes = saveKerasModel(project, variant, path)] {
            report(path, project, variant, notes);
        };
    });
}

void KerasCommands::report(const Path& path, const Project& project, const Variant& variant,
                           const std::vector<std::string>& notes) {
    const QString done = tr("Wrote %1 under “%2”, with %3.")
                             .arg(toString(path.filename()), qs(variant.name),
                                  project.weights->empty() ? tr("untrained weights, drawn from the seed")
                                                           : tr("the project's starting weights"));
    status_.showMessage(done, kMessageMilliseconds);
    if (notes.empty()) return;
    auto* box = new QMessageBox(QMessageBox::Information, tr("Export as Keras Model"),
                                done + "\n\n" + qs(joined(notes, "\n\n")), QMessageBox::Ok, status_.window());
    box->setTextFormat(Qt::PlainText);
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->open();
}

void KerasCommands::copyCode(Framework framework) {
    files_.finishTyping();
    const auto fault = whyRefused([&] {
        QGuiApplication::clipboard()->setText(qs(variantCode(editor_.project(), editor_.variant(), framework)));
    });
    if (fault) {
        Q_EMIT disk_.failed(asSentence("there is no code to copy: " + *fault));
        return;
    }
    status_.showMessage(
        tr("Copied the code for “%1”. Its comments say what has no equivalent.").arg(qs(editor_.variant().name)),
        kMessageMilliseconds);
}

}  // namespace mantissa
