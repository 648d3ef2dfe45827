#include "engine/training/trainer.h"

namespace mantissa {
namespace {

Weights slotsAmong(const Weights& tensors, const Runner& runner) {
    Weights slots;
    for (const Variable& variable : runner.variables()) {
        for (const char* const slot : runner.task().optimizer.slotNames()) {
            const auto found = slot == nullptr ? tensors.end() : tensors.find(variable.name + "/" + slot);
            if (found != tensors.end() && found->second.shape == variable.type.shape) slots.insert(*found);
        }
    }
    return slots;
}

}  // namespace

Trainer::Trainer(const Task& task, const Variant& variant, LearningRate rate, const Weights& weights, Arena& arena)
    : replicas_(task, variant.policies, weights, arena), rate_(std::move(rate)), scaler_(variant.lossScale, false) {
    settleScaling();
}

void Trainer::settleScaling() {
    scaler_.setNarrowRange(hasNarrowRange(runner().layerPolicies()));
    for (Runner& replica : replicas_.all()) replica.setScalesDynamically(scaler_.mode() == LossScaleMode::Dynamic);
}

Controls Trainer::controlsOf(int64_t step, int64_t ahead) const {
    LossScaler scaler = scaler_;
    for (int64_t i = 0; i < ahead; ++i) scaler.update(true);
    const int64_t iteration = (goodSteps_ + ahead) / batchesPerUpdate();
    return {.lossScale = scaler.scale(),
            .learningRate = rate_.at(iteration),
            .iteration = static_cast<double>(iteration),
            .step = static_cast<double>(step)};
}

StepResult Trainer::step(const Batch& batch, int64_t step) {
    return conclude(replicas_.step(nextMode(), batch, controlsOf(step)));
}

Replicas::Queued Trainer::enqueue(const Batch& batch, int64_t step, int64_t ahead, Buffer& latch) {
    return replicas_.enqueue(nextMode(ahead), batch, controlsOf(step, ahead), latch);
}

StepResult Trainer::accept(const Replicas::Queued& queued) {
    return conclude(replicas_.outcomeOf(queued));
}

StepResult Trainer::conclude(const Replicas::Outcome& ofReplicas) {
    const Controls controls = controlsOf(0);
    const auto& [loss, cause, tally, updateOverflowed] = ofReplicas;
    if (!cause) ++goodSteps_;
    // Updates are unscaled, so no other scale would help. It would only fall until the gradients vanished.
    const StepOutcome outcome = updateOverflowed ? StepOutcome::UpdateOverflowed : scaler_.update(!cause);
    return {loss, controls.lossScale, controls.learningRate, outcome, cause, tally};
}

Evaluation Trainer::evaluate(const Batch& batch, bool withPredictions) {
    const Runner::Result result = runner().run(Mode::Evaluate, batch);
    Evaluation means{{}, result.penalty()};
    for (size_t i = 0; i < result.plan().scores.size(); ++i) means.scores.push_back(result.score(i));
    if (withPredictions) means.predictions = result.read(result.plan().predictions.front());
    return means;
}

void Trainer::setPolicies(const Policies& policies) {
    for (Runner& replica : replicas_.all()) replica.setPolicies(policies);
    settleScaling();
}

Trainer::Snapshot Trainer::snapshot() {
    return {runner().state().readAll(), scaler_.state(), goodSteps_};
}

OptimizerState Trainer::optimizerState() {
    return {slotsAmong(snapshot().state, runner()), iterations(),
            scaler_.mode() == LossScaleMode::Dynamic ? std::optional(scaler_.state()) : std::nullopt};
}

void Trainer::carryOn(const OptimizerState& earlier) {
    Snapshot start = snapshot();
    start.state.merge(slotsAmong(earlier.slots, runner()));
    start.goodSteps = earlier.iterations * batchesPerUpdate();
    if (earlier.scaler && scaler_.mode() == LossScaleMode::Dynamic) {
        const LossScaleSettings& limits = scaler_.settings();
        start.scaler = {std::clamp(earlier.scaler->scale, limits.minimum, limits.maximum), earlier.scaler->goodSteps};
    }
    restore(start);
}

void Trainer::restore(const Snapshot& snapshot) {
    for (Runner& replica : replicas_.all()) replica.restore(snapshot.state);
    scaler_.restore(snapshot.scaler);
    goodSteps_ = snapshot.goodSteps;
}

}  // namespace mantissa
