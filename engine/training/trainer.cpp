#include "engine/training/trainer.h"

#include <algorithm>
#include <utility>

#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/scaling_state.h"
#include "engine/plan/weight_updates.h"

namespace mantissa {
namespace {

/// Returns those tensors that are slots of the runner's optimizer, and have the right shape.
Weights selectSlots(const Weights& tensors, const Runner& runner) {
    Weights slots;
    for (const Variable& variable : runner.variables()) {
        for (const SlotSpec& slot : namedSlotsOf(variable, runner.task().optimizer, runner.task().exclusions)) {
            const auto found = tensors.find(slot.name);
            if (found != tensors.end() && found->second.shape == slot.shape) slots.insert(*found);
        }
    }
    return slots;
}

std::string averageNameOf(const Variable& variable) {
    return fmt::format("{}/{}", variable.name, kAverageSlot);
}

}  // namespace

Trainer::Trainer(const Task& task, const Variant& variant, LearningRate rate, const Weights& weights, Arena& arena,
                 ReplicaGroup* group)
    : replicas_(task, variant.policies, weights, arena, group),
      rate_(std::move(rate)),
      scaler_(variant.lossScale, false, rulesOf(variant.policies.framework).skips) {
    updateScalingMode();
}

void Trainer::updateScalingMode() {
    scaler_.setScalesByDefault(scalesByDefault(runner().policies(), runner().layerPolicies()));
    for (Runner& replica : replicas_.all()) replica.setScalesDynamically(scaler_.mode() == LossScaleMode::Dynamic);
}

StepScalars Trainer::stepScalars(int64_t step, int64_t ahead) const {
    LossScaler scaler = scaler_;
    for (int64_t i = 0; i < ahead; ++i) scaler.update(true);
    const int64_t iteration = (goodSteps_ + ahead) / batchesPerUpdate();
    const bool countsBatches = rulesOf(runner().policies().framework).updates.schedulesCountBatches;
    return {.lossScale = scaler.scale(),
            .learningRate = rate_.at(iteration, countsBatches ? batchesPerUpdate() : 1),
            .iteration = static_cast<double>(iteration),
            .step = static_cast<double>(step)};
}

StepResult Trainer::step(const Batch& batch, int64_t step) {
    return finishStep(replicas_.step(nextMode(), batch, stepScalars(step)));
}

ProbeResult Trainer::probe(const Batch& batch, int64_t step, std::optional<double> lossScale,
                           std::span<const Recipe> otherRecipes) {
    StepScalars scalars = stepScalars(step);
    scalars.lossScale = lossScale.value_or(scalars.lossScale);
    return replicas_.probe(batch, scalars, otherRecipes);
}

Replicas::Queued Trainer::enqueue(const Batch& batch, int64_t step, int64_t ahead, Buffer& foundInf) {
    return replicas_.enqueue(nextMode(ahead), batch, stepScalars(step, ahead), foundInf);
}

StepResult Trainer::accept(const Replicas::Queued& queued) {
    return finishStep(replicas_.outcomeOf(queued));
}

StepResult Trainer::finishStep(const Replicas::Outcome& replicaOutcome) {
    const StepScalars scalars = stepScalars(0);
    const auto& [loss, cause, tally, updateOverflowed, statistics] = replicaOutcome;
    if (!cause) ++goodSteps_;
    // Updates are unscaled, so no other scale would help. The scale would only fall until the gradients vanished.
    const StepOutcome outcome = updateOverflowed ? StepOutcome::UpdateOverflowed : scaler_.update(!cause);
    statisticsBeforeSkip_ = outcome == StepOutcome::Skipped ? replicas_.exchange(statistics) : Replicas::Statistics{};
    return {loss, scalars.lossScale, scalars.learningRate, outcome, cause, tally};
}

void Trainer::setPolicies(const Policies& policies) {
    checkStrategy(runner().task(), policies);
    for (Runner& replica : replicas_.all()) replica.setPolicies(policies);
    updateScalingMode();
}

Trainer::Snapshot Trainer::snapshot() {
    return {replicas_.readState(), scaler_.state(), goodSteps_};
}

Trainer::Snapshot Trainer::snapshotBeforeSkip() {
    const Replicas::Statistics moved = replicas_.exchange(statisticsBeforeSkip_);
    Snapshot before = snapshot();
    replicas_.exchange(moved);
    return before;
}

void Trainer::undoSkippedStatistics() {
    replicas_.exchange(std::exchange(statisticsBeforeSkip_, {}));
}

OptimizerState Trainer::optimizerState() {
    return {selectSlots(runner().state().readAll(), runner()), iterations(),
            scaler_.mode() == LossScaleMode::Dynamic ? std::optional(scaler_.state()) : std::nullopt};
}

void Trainer::loadOptimizerState(const OptimizerState& earlier) {
    Snapshot start = snapshot();
    for (auto& [name, slot] : selectSlots(earlier.slots, runner())) start.state[name] = std::move(slot);
    // If the earlier training kept no averages, they start from its weights.
    for (const Variable& variable : runner().variables()) {
        if (runner().task().optimizer.averaging.isOn && variable.trainable)
            start.state.try_emplace(averageNameOf(variable), start.state.at(variable.name));
    }
    start.goodSteps = earlier.iterations * batchesPerUpdate();
    if (earlier.scaler && scaler_.mode() == LossScaleMode::Dynamic) {
        const LossScaleSettings& limits = scaler_.settings();
        start.scaler = {std::clamp(earlier.scaler->scale, limits.minimum, limits.maximum), earlier.scaler->goodSteps};
    }
    restore(start);
}

void Trainer::adoptAverages() {
    if (!runner().task().optimizer.averaging.isOn || goodSteps_ == 0) return;
    Snapshot last = snapshot();
    for (const Variable& variable : runner().variables()) {
        if (const auto average = last.state.find(averageNameOf(variable)); average != last.state.end())
            last.state[variable.name] = average->second;
    }
    restore(last);
}

void Trainer::requireFits(const Snapshot& snapshot) {
    // Kahan compensation and scaling state are created on demand, and inference states start afresh in each validation.
    const auto isOptional = [](const std::string& name) {
        return name.ends_with(kCompensationSuffix) || name.ends_with(kInferenceSuffix) || isScalingState(name);
    };
    const std::map<std::string, Shape> needed = runner().state().shapes();
    for (auto [name, shape] : needed) {
        const auto saved = snapshot.state.find(name);
        if (saved == snapshot.state.end() && isOptional(name)) continue;
        if (saved == snapshot.state.end()) refuse("it lacks '{}'.", name);
        if (std::ranges::count(runner().carriedStates(), name) > 0)
            shape[0] = std::max<int64_t>(1, saved->second.rows());
        if (saved->second.shape != shape)
            refuse("its '{}' is {}, but must be {}.", name, describe(saved->second.shape), describe(shape));
    }
    for (const auto& entry : snapshot.state) {
        if (!needed.contains(entry.first) && !isOptional(entry.first))
            refuse("it has '{}', which neither the model nor its optimizer has.", entry.first);
    }
}

void Trainer::restore(const Snapshot& snapshot) {
    replicas_.restore(snapshot.state);
    scaler_.restore(snapshot.scaler);
    goodSteps_ = snapshot.goodSteps;
    statisticsBeforeSkip_.clear();
}

}  // namespace mantissa
