#include "app/window/dry_run_controller.h"

#include "engine/diagnostics/dry_run.h"
#include "engine/model/modules.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int64_t kMaxDryRunParameters = int64_t{1} << 26;

/// Whether the sample batch has every input of the model, each with the right shape.
bool sampleMatchesInputs(const DataCompatibility& fit, const LoweredModel& model) {
    if (!fit.sample) return false;
    const Batch& batch = *fit.sample;
    return std::ranges::all_of(model.inputs, [&](const NamedTensor& input) {
        const auto given = batch.inputs.find(input.name);
        if (given == batch.inputs.end()) return false;
        if (!model.dynamicInputs.contains(input.name))
            return given->second.size() == batch.rows * elementCount(model.declaredSampleShape(input));
        return std::ranges::equal(
            model.declaredSampleShape(input), withoutBatch(given->second.shape),
            [](int64_t declared, int64_t size) { return declared == kDynamicSize || declared == size; });
    });
}

}  // namespace

DryRunController::DryRunController(EditorState& editor, std::function<BackendChoice()> backend)
    : editor_(editor), backend_(std::move(backend)) {
    connect(&editor, &EditorState::analysisChanged, this, &DryRunController::refresh);
    connect(&editor, &EditorState::dryRunEnabledChanged, this, &DryRunController::refresh);
    connect(&job_, &BackgroundJob::failed, this,
            [this](const std::string& message) { editor_.setDryRun({{}, asSentence(message)}); });
}

void DryRunController::refresh() {
    const ProjectAnalysis& analysis = editor_.analysis();
    if (analysis.data.fit && analysis.data.fit->sample)
        std::tie(lastMatch_, lastMatchSource_) = std::pair(analysis.data.fit, analysis.project.data);
    job_.cancel();
    if (!editor_.isDryRunEnabled()) return editor_.setDryRun({});
    // The weights of a PyTorch model are read in place.
    if (analysis.parameters > kMaxDryRunParameters && !hasModules(analysis.project.graph))
        return editor_.setDryRun(
            {{}, tr("A model of more than %L1 parameters is too large to try.").arg(kMaxDryRunParameters)});

    const bool usesRealData = lastMatch_ && lastMatchSource_ == analysis.project.data &&
                              sampleMatchesInputs(*lastMatch_, editor_.shownAnalysis().model);
    const QString caption = usesRealData ? tr("Each layer's output range, on one batch of the data.")
                                         : tr("Each layer's output range, on inputs from −1 to 1.");
    editor_.setDryRun({{}, tr("Trying…")});
    job_.start([this, caption, project = analysis.project, policies = editor_.variant().policies,
                fit = usesRealData ? lastMatch_ : nullptr, choice = backend_()](const Cancelled&) {
        const Task task{project.graph, {}, {}, static_cast<uint64_t>(project.training.seed)};
        const DryRun dryRun{
            dryRunBatch(task, policies, *project.weights, fit ? fit->sample : std::nullopt, *makeBackend(choice)),
            caption};
        return [this, dryRun] { editor_.setDryRun(dryRun); };
    });
}

}  // namespace mantissa
