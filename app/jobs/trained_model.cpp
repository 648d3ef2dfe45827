#include "app/jobs/trained_model.h"

#include <cmath>

#include "app/jobs/run_fingerprint.h"
#include "engine/data/fitted_preprocessing.h"
#include "engine/io/project/project_json.h"
#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/scaling_state.h"
#include "engine/runs/store/run_inputs.h"
#include "engine/runs/store/serialization.h"

namespace mantissa {
namespace {

TrainingState extractTrainingState(Checkpoint checkpoint, const Project& project) {
    const LoweredModel model = lowerChecked(project.graph, checkpoint.policies);
    OptimizerRule rule = optimizerRule(project.training.optimizer);
    rule.followsTorch = rulesOf(checkpoint.policies.framework).updates.followsTorch;
    const OptimizerExclusions exclusions = optimizerExclusions(project.training.optimizer);
    Weights& saved = checkpoint.trainer.state;
    Weights weights;
    OptimizerState optimizer{{}, checkpoint.trainer.goodSteps / rule.batchesPerUpdate};
    for (const Variable& variable : model.variables) {
        if (!saved.contains(variable.name)) refuse("its backup lacks '{}'.", variable.name);
        const Array& array = weights[variable.name] = integersAsFloats(std::move(saved.at(variable.name)));
        within(fmt::format("the weight '{}' in its backup", variable.name), [&] { variable.requireFits(array); });
        for (const SlotSpec& slot : namedSlotsOf(variable, rule, exclusions))
            optimizer.slots.insert(saved.extract(slot.name));
    }
    for (const Variable& state : allScalingState(model)) weights[state.name] = initialScalingState(state, saved);
    if (LossScaler(project.variants.front().lossScale, model.scalesByDefault).mode() == LossScaleMode::Dynamic)
        optimizer.scaler = checkpoint.trainer.scaler;
    return {std::make_shared<const Weights>(std::move(weights)), std::move(optimizer), checkpoint.policies,
            checkpoint.learningRate};
}

}  // namespace

Project withTrainingState(Project project, TrainingState state) {
    project.openedFrom = project.inputFiles();
    project.weights = std::move(state.weights);
    project.weightsPath.clear();
    project.variants.front().policies = std::move(state.policies);
    // With no update made, the project's own settings say how to begin.
    project.optimizerState =
        state.optimizer.iterations == 0 ? nullptr : std::make_shared<const OptimizerState>(std::move(state.optimizer));
    if (state.learningRate) {
        project.training.optimizer.config["learning_rate"] = *state.learningRate;
        project.training.rateChanges.clear();
        project.training.warmupSteps = 0;
    }
    return project;
}

Project loadTrainedProject(Store& store, int64_t run) {
    store.summary(run).info.requireModel();
    const StoredCheckpoint stored = store.checkpoints().load(run);
    if (stored.metadata.empty()) refuse("run {} has no backup, so its weights are not in the store.", run);
    const std::string json = store.readProjectJson(run), launch = store.readLaunchJson(run);
    return within(fmt::format("run {}", run), [&] {
        Project project = parseProject(json, {});
        project.openedFrom = inputFilesOf(store, run);
        TrainingState state =
            extractTrainingState(deserializeCheckpoint(stored.metadata, stored.tensors, stored.file), project);
        project = withTrainingState(std::move(project), std::move(state));
        if (const auto error =
                recoverPreprocessingOfRun(project, launchSettingsFromJson(launch).value_or(LaunchSettings{}))) {
            project.notes.push_back("The run did not keep how its data was encoded, so the model does not know: " +
                                    *error);
            project.data.path.clear();  // Otherwise the preprocessing would be fitted to this data later.
        }
        return project;
    });
}

std::optional<std::string> recoverPreprocessingOfRun(Project& project, const LaunchSettings& launch) {
    if (launch.dataDigest || project.data.hasPreprocessing() ||
        (dataKindOf(project.data) == DataKind::ArrayFiles &&
         (project.data.generator || project.data.path.has_extension())))
        return std::nullopt;
    return whyRefused([&] {
        const OpenedData data = openData(project, makeTask(project.graph, project.training).objectives);
        if (!launch.firstBatchDigest.empty() &&
            launch.firstBatchDigest != digestOfFirstBatch(*data.source, data.source->training(1)))
            refuse("{} has changed since.", project.data.source());
        project.data = withFittedPreprocessing(project.data, data);
    });
}

bool hasUsableWeights(const RunLog& run) {
    const EndRecord& end = run.totals;
    if (end.status == RunStatus::Failed) return false;
    if (end.steps == end.skippedSteps) return end.steps == 0 && end.status == RunStatus::Finished;
    const auto last = std::span(run.steps).last(std::min<size_t>(run.steps.size(), kDivergenceWindow));
    const bool hasDiverged =
        !last.empty() && std::ranges::none_of(last, [](const StepRecord& step) { return std::isfinite(step.loss); });
    return !hasDiverged && (run.validations.empty() || std::isfinite(run.validations.back().metrics.front().value));
}

RunLog loadEndOfRun(Store& store, int64_t run) {
    RunLog log = store.summary(run);
    log.steps = store.loadFrom(run, log.totals.steps - kDivergenceWindow + 1).steps;
    return log;
}

}  // namespace mantissa
