#include "app/window/keras_commands.h"

#include <QClipboard>
#include <QGuiApplication>

#include "app/jobs/model_output.h"
#include "app/window/outcome_box.h"
#include "app/window/qt_paths.h"
#include "engine/io/file_formats.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int kMessageMilliseconds = 8000;

/// The export formats that can express the variant. If there is none, throws the InputError of the first format.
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
                             QStatusBar& status, const LatestTraining& training)
    : QObject(menu), editor_(editor), files_(files), disk_(disk), status_(status), training_(training) {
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
    FileFormats formats;
    std::function<ChosenModel()> load;
    const auto fault = whyRefused([&] {
        formats = exportFormatsFor(project, variant);
        load = training_.modelFor(variant);
    });
    if (fault) {
        Q_EMIT disk_.failed(asSentence("the model cannot be exported: " + *fault));
        return;
    }
    const Path path = askWhereToSave(status_.window(), tr("Export as Keras Model"), qs(nameFiltersOf(formats)),
                                     titleOf(project), qs(formats.front()->extensions.front().substr(1)));
    if (path.empty()) return;
    disk_.run([this, load, path] {
        const ChosenModel model = load();
        return [this, model, path, notes = ModelOutput(path, model.project).save(model.project, model.stepsPerEpoch)] {
            report(path, model, notes);
        };
    });
}

void KerasCommands::report(const Path& path, const ChosenModel& model, const std::vector<std::string>& notes) {
    const QString done = tr("Wrote %1 under “%2”, with %3.")
                             .arg(toString(path.filename()), qs(model.project.variants.front().name), model.weights);
    status_.showMessage(done, kMessageMilliseconds);
    QStringList all = model.caveat.isEmpty() ? QStringList() : QStringList{model.caveat};
    for (const std::string& note : notes) all << qs(note);
    if (!all.empty()) showOutcome(status_.window(), tr("Export as Keras Model"), done, all);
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
