#include "app/window/keras_commands.h"

#include <QClipboard>
#include <QGuiApplication>

#include "app/jobs/model_saver.h"
#include "app/window/qt_paths.h"
#include "app/window/result_message.h"
#include "engine/io/file_formats.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int kMessageMilliseconds = 8000;

/// Returns the export formats that can express the variant. If none can, throws the first format's InputError.
FileFormats exportFormatsFor(const Project& project, const Variant& variant) {
    FileFormats formats;
    std::optional<std::string> firstError;
    for (const FileFormat* const format : exportFormats()) {
        const auto error = whyRefused([&] {
            if (format->writer.checkModel != nullptr) format->writer.checkModel(project, variant);
            formats.push_back(format);
        });
        if (!firstError) firstError = error;
    }
    if (formats.empty()) throw InputError(firstError.value_or(""));
    return formats;
}

}  // namespace

KerasCommands::KerasCommands(QMenu* menu, EditorState& editor, ProjectFiles& files, DiskWorker& disk,
                             QStatusBar& status, const TrainedWeightsTracker& weightsTracker)
    : QObject(menu), editor_(editor), files_(files), disk_(disk), status_(status), weightsTracker_(weightsTracker) {
    menu->addAction(tr("Export the &Model…"), this, &KerasCommands::exportModel)->setObjectName("exportKeras");
    menu->addAction(tr("&Copy the Variant as Keras Code"), this, [this] { copyCode(CodeTarget::Keras); })
        ->setObjectName("copyKeras");
    menu->addAction(tr("Copy the Variant as &PyTorch Code"), this, [this] { copyCode(CodeTarget::PyTorch); })
        ->setObjectName("copyPyTorch");
}

void KerasCommands::exportModel() {
    files_.commitTypedText();
    const Project project = editor_.project();
    const Variant variant = editor_.variant();
    FileFormats formats;
    std::function<ChosenModel()> loadModel;
    const auto error = whyRefused([&] {
        formats = exportFormatsFor(project, variant);
        loadModel = weightsTracker_.modelFor(variant);
    });
    if (error) {
        Q_EMIT disk_.failed(asSentence("the model cannot be exported: " + *error));
        return;
    }
    const Path path = askWhereToSave(status_.window(), tr("Export the Model"), qs(nameFiltersOf(formats)),
                                     titleOf(project), qs(formats.front()->extensions.front().substr(1)));
    if (path.empty()) return;
    disk_.run([this, loadModel, path] {
        const ChosenModel model = loadModel();
        return [this, model, path, notes = ModelSaver(path, model.project).save(model.project, model.stepsPerEpoch)] {
            showExportResult(path, model, notes);
        };
    });
}

void KerasCommands::showExportResult(const Path& path, const ChosenModel& model,
                                     const std::vector<std::string>& notes) {
    const QString summary =
        tr("Wrote %1 under “%2”, with %3.")
            .arg(toString(path.filename()), qs(model.project.variants.front().name), model.weightsOrigin);
    status_.showMessage(summary, kMessageMilliseconds);
    QStringList allNotes = model.caveat.isEmpty() ? QStringList() : QStringList{model.caveat};
    for (const std::string& note : notes) allNotes << qs(note);
    if (!allNotes.empty()) showResultMessage(status_.window(), tr("Export the Model"), summary, allNotes);
}

void KerasCommands::copyCode(CodeTarget target) {
    files_.commitTypedText();
    const auto error = whyRefused(
        [&] { QGuiApplication::clipboard()->setText(qs(variantCode(editor_.project(), editor_.variant(), target))); });
    if (error) {
        Q_EMIT disk_.failed(asSentence("there is no code to copy: " + *error));
        return;
    }
    status_.showMessage(
        tr("Copied the code for “%1”. Its comments say what has no equivalent.").arg(qs(editor_.variant().name)),
        kMessageMilliseconds);
}

}  // namespace mantissa
