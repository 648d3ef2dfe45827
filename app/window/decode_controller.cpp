#include "app/window/decode_controller.h"

#include "engine/support/mailbox.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int kDebounceMilliseconds = 150;

QString firstSampleText(const DataSummary* dataSummary) {
    if (dataSummary == nullptr || !isForText(dataSummary->task) || dataSummary->cells.size() < 2) return {};
    return qs(dataSummary->cells[1].front());
}

bool translates(const Project& project) {
    if (project.tokenizer) return hasTokenEncoder(project.graph);
    const std::optional<Vocabulary>& vocabulary = project.data.vocabulary;
    return vocabulary ? !vocabulary->source.empty() : project.data.task == DataTask::Translation;
}

}  // namespace

DecodeController::DecodeController(EditorState& editor, DecodePage& page, std::function<BackendChoice()> backend)
    : editor_(editor), page_(page), backend_(std::move(backend)) {
    debounceTimer_.setSingleShot(true);
    debounceTimer_.setInterval(kDebounceMilliseconds);
    connect(&debounceTimer_, &QTimer::timeout, this, &DecodeController::refresh);
    connect(&page, &DecodePage::textChanged, &debounceTimer_, qOverload<>(&QTimer::start));
    connect(&editor, &EditorState::analysisChanged, &debounceTimer_, qOverload<>(&QTimer::start));
    connect(&page, &DecodePage::hidden, &job_, &BackgroundJob::cancel);
    connect(&page, &DecodePage::keepRequested, this, &DecodeController::keepWeights);
    connect(&job_, &BackgroundJob::failed, this,
            [this](const std::string& message) { page_.showProblem(asSentence(message)); });
    connect(&editor, &EditorState::projectReplaced, this, [this] {
        job_.cancel();
        graphAtRunStart_.reset();
        trained_.reset();
        page_.resetForNewProject();
        page_.showModel(true, TextUnit::Character, {}, {});
        page_.showNothing({});
    });
}

void DecodeController::onRunRequested() {
    graphAtRunStart_ = editor_.project().graph;
    trained_.reset();
}

void DecodeController::setTrainedModel(const std::shared_ptr<const TrainedText>& trained) {
    if (!graphAtRunStart_) return;
    trained_ = trained;
    debounceTimer_.start();
}

std::optional<Project> DecodeController::textProject() const {
    if (trained_) return trained_->project;
    Project project = editor_.project();
    const DataSummary* const dataSummary = editor_.dataSummary();
    const bool hasText = dataSummary != nullptr && dataSummary->problem.empty() && isForText(dataSummary->task);
    if (hasText) project.data.task = dataSummary->task;
    return hasText || project.data.vocabulary || project.tokenizer ? std::optional(std::move(project)) : std::nullopt;
}

void DecodeController::refresh() {
    job_.cancel();
    if (!page_.isVisible()) return;
    const std::optional<Project> project = textProject();
    if (!project) {
        page_.showModel(true, TextUnit::Character, tr("A translator or a next-character model can be tried here."), {});
        return page_.showNothing(editor_.isReadingData()
                                     ? tr("Reading the data…")
                                     : tr("This project has no text. Choose sentence pairs or plain text on the Data "
                                          "page, or open the example “Rewriting dates”."));
    }
    QStringList keepable;
    for (size_t i = 0; trained_ && i < project->variants.size(); ++i) keepable << qs(project->variants[i].name);
    const std::optional<TokenizerSpec>& tokenizer = project->tokenizer;
    page_.showModel(
        translates(*project), tokenizer ? TextUnit::Token : TextUnit::Character,
        trained_
            ? tr("Each variant and the twin has its own weights, from step %L1 of the last run.").arg(trained_->steps)
        : project->weights->empty() ? tr("The model is untrained. Press Run, and come back to watch it learn.")
                                    : tr("Each variant and the twin has the project's weights."),
        keepable);
    if (tokenizer && !tokenizer->generates)
        return page_.showNothing(asSentence(whyRefused([&] { tokenModelOf(*project); }).value_or("")));
    page_.suggest(tokenizer ? qs(tokenizer->samplePrompt) : firstSampleText(editor_.dataSummary()));
    if (page_.text().isEmpty()) return page_.showNothing(tr("Type above to see what each variant and the twin write."));
    page_.showBusy(true);
    job_.start([this, project = *project, trained = trained_, typed = page_.text().toStdString(),
                length = page_.length(), choice = backend_()](const Cancelled& cancelled) {
        // A small model writes faster than the page draws, so only the latest result waits.
        const auto latest = std::make_shared<Mailbox<DecodeResult>>();
        const auto showSoFar = [&](const DecodeResult& partial) {
            latest->drain();
            latest->post(partial);
            job_.post(cancelled, [this, latest] {
                for (DecodeResult& each : latest->drain()) page_.showResult(std::move(each));
            });
        };
        const DecodeResult result = decodeAndCompare(trained ? trained->decodeRequest : makeDecodeRequest(project),
                                                     typed, length, *makeBackend(choice), cancelled, showSoFar);
        return [this, result] { page_.showResult(result); };
    });
}

void DecodeController::keepWeights(size_t variant) {
    if (!trained_ || variant >= trained_->decodeRequest.variants.size()) return;
    Q_EMIT editor_.editRequested({tr("Keep Weights"), [&](Project& edited) {
                                      const Project& asRun = trained_->project;
                                      if (edited.graph != graphAtRunStart_ && edited.graph != asRun.graph)
                                          refuse(
                                              "the model has been edited since the run. Undo that, or run it again.");
                                      edited.dropAllWeights();
                                      edited.graph = asRun.graph;
                                      edited.data.vocabulary = asRun.data.vocabulary;
                                      edited.weights = trained_->decodeRequest.variants[variant].weights;
                                  }});
}

}  // namespace mantissa
