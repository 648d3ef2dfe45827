#include "app/window/predict_commands.h"

#include <QFileDialog>

#include "app/jobs/prediction.h"
#include "app/window/qt_paths.h"
#include "app/window/result_message.h"
#include "engine/io/file_formats.h"
#include "widgets/common/qt_strings.h"
#include "widgets/data/source_menu.h"
#include "widgets/save_dialog.h"

namespace mantissa {

PredictCommands::PredictCommands(EditorState& editor, const TrainedWeightsTracker& weightsTracker,
                                 std::function<BackendChoice()> backend, QWidget* window)
    : editor_(editor), weightsTracker_(weightsTracker), backend_(std::move(backend)), window_(window) {
    connect(&job_, &ProgressDialogJob::failed, this, &PredictCommands::failed);
}

void PredictCommands::addTo(QMenu* menu) {
    QMenu* const sources = menu->addMenu(tr("P&redict"));
    sources->addAction(tr("A &Table, Text or Arrays…"), this, [this] { predictFrom(askForDataFile); })
        ->setObjectName("predictFile");
    sources->addAction(tr("A &Folder of Images…"), this, [this] { predictFrom(askForDataFolder); })
        ->setObjectName("predictFolder");
}

void PredictCommands::predictFrom(Path (*askForData)(QWidget*)) {
    if (job_.isBusy()) return Q_EMIT failed(tr("Other predictions are still being written."));
    std::function<ChosenModel()> loadModel;
    const auto error = whyRefused([&] {
        lowerChecked(editor_.project().graph, editor_.variant().policies);
        loadModel = weightsTracker_.modelFor(editor_.variant());
    });
    if (error) return Q_EMIT failed(asSentence("the model cannot predict: " + *error));
    const Path data = askForData(window_);
    if (data.empty()) return;
    QFileDialog dialog(window_, tr("Save Predictions"), {},
                       qs(nameFiltersOf({FileKind::PredictionTable, FileKind::ComputedArrays})));
    dialog.setDefaultSuffix("csv");
    followFilterWithSuffix(dialog);
    dialog.selectFile("predictions");
    if (const Path out = toPath(askForFileName(dialog)); !out.empty()) start(loadModel, data, out);
}

void PredictCommands::start(const std::function<ChosenModel()>& loadModel, const Path& data, const Path& out) {
    job_.start(
        tr("Predicting…"), [=, this, choice = backend_()](const Cancelled& cancelled,
                                                          const ProgressDialogJob::ReportProgress& reportProgress) {
            ChosenModel model = loadModel();
            setDataToPredict(model.project, {data});
            const PredictionReport report =
                predict({.project = model.project, .out = out, .cancelled = cancelled, .progress = reportProgress},
                        *makeBackend(choice));
            QStringList notes{qs(report.nonFiniteMessage), model.caveat};
            for (const std::string& notice : report.notices) notes << qs(notice);
            notes.removeAll("");
            const QString summary =
                tr("Wrote %1 to %2, under “%3” and with %4.")
                    .arg(qs(counted(report.outputs.front().second.front(), "prediction")), toString(out.filename()),
                         qs(model.project.variants.front().name), model.weightsOrigin);
            return [this, summary, notes] { showResultMessage(window_, tr("Predict"), summary, notes); };
        });
}

}  // namespace mantissa
