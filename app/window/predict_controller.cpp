#include "app/window/predict_controller.h"

#include "app/jobs/trained_model.h"
#include "app/window/pages.h"
#include "app/window/qt_paths.h"
#include "app/window/training_controller.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

PredictController::PredictController(const EditorState& editor, const TrainingController& training, Pages& pages,
                                     std::function<BackendChoice()> backend)
    : editor_(editor), training_(training), pages_(pages), backend_(std::move(backend)) {
    connect(&pages, &Pages::shown, this, &PredictController::refresh);
    connect(&training, &TrainingController::stateChanged, this, &PredictController::refresh);
    connect(&editor, &EditorState::analysisChanged, this, &PredictController::refresh);
    TrialCard& trial = pages.predict->trial();
    connect(&trial, &TrialCard::rowTried, this, [this](const auto& cells) { tryInput(cells); });
    connect(&trial, &TrialCard::pictureTried, this, [this](const QString& path) { tryInput(toPath(path)); });
    connect(&job_, &BackgroundJob::failed, &trial,
            [&trial](const std::string& error) { trial.showAnswers({asSentence(error).toHtmlEscaped()}); });
}

void PredictController::refresh() {
    if (pages_.current() != pages_.predict) return;
    const std::vector<RunLog>& runs = pages_.train->runs();
    const auto isOfOpenProject = [this](const RunLog& run) { return editor_.isOfThisProject(run.info); };
    const auto data = std::ranges::all_of(runs, isOfOpenProject) ? editor_.lastDataSummary() : nullptr;
    decltype(shown_) now{data.get(), {}};
    for (const RunLog& run : runs)
        now.second.emplace_back(run.info.id, run.totals.status == RunStatus::Running ? -1 : run.totals.steps);
    if (std::exchange(shown_, now) == now) return;
    job_.cancel();
    pages_.predict->showRuns(runs, pages_.train->styles(), data);
}

void PredictController::tryInput(const TrialInput& input) {
    job_.start([this, input, ids = training_.shownRuns(), styles = pages_.train->styles(), path = training_.storePath(),
                choice = backend_()](const Cancelled& cancelled) {
        Store store(path, Store::Access::Existing);
        const std::unique_ptr<Backend> backend = makeBackend(choice);
        std::vector<std::optional<std::string>> answers;
        for (size_t i = 0; i < ids.size() && !cancelled(); ++i) {
            const RunLog run = loadEndOfRun(store, ids[i]);
            const bool isTrained = run.checkpointStep && hasUsableWeights(run);
            answers.push_back(isTrained ? std::optional(predictOne(loadTrainedProject(store, ids[i]), input, *backend))
                                        : std::nullopt);
        }
        return [this, styles, answers] {
            QStringList lines;
            for (size_t i = 0; const std::optional<std::string>& answer : answers) {
                const SeriesStyle& style = styles[i++];
                lines << style.label(style.name + ": ") +
                             (answer ? "<b>" + qs(*answer).toHtmlEscaped() + "</b>" : tr("it has no trained weights"));
            }
            pages_.predict->trial().showAnswers(lines);
        };
    });
}

}  // namespace mantissa
