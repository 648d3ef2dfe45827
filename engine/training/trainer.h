#pragma once

#include "engine/diagnostics/probes/probe_step.h"
#include "engine/distributed/replicas.h"
#include "engine/project/optimizer_state.h"
#include "engine/training/learning_rate.h"
#include "engine/training/overflow_snapshot.h"

namespace mantissa {

struct StepResult {
    double loss;  // Unscaled, before the update.
    double lossScale;
    double learningRate;
    StepOutcome outcome;
    std::optional<Cause> cause{};  // Unless the step was committed.
    std::optional<UpdateTally> tally{};
};

/// Trains one variant of a model.
class Trainer {
public:
    using Snapshot = TrainerSnapshot;

    /// Throws InputError.
    Trainer(const Task& task, const Variant& variant, LearningRate rate, const Weights& weights, Arena& arena,
            ReplicaGroup* group = nullptr);

    /// Makes the plan and the slots for such a batch ahead of its step. Throws InputError.
    void prepare(const Batch& batch) { replicas_.prepare(nextMode(), batch); }
    /// Either commits the whole step or changes nothing but the loss scale. `step` keys the random draws.
    StepResult step(const Batch& batch, int64_t step);
    /// Queues a step behind `ahead` others, with the scale and rate that it has if those are all committed.
    Replicas::Queued enqueue(const Batch& batch, int64_t step, int64_t ahead, Buffer& foundInf);
    /// Takes note of the earliest queued step, which was committed.
    StepResult accept(const Replicas::Queued& queued);
    Evaluation evaluate(const Batch& batch, bool withPredictions = false) {
        return replicas_.evaluate(batch, withPredictions);
    }
    /// Whether the next step updates the weights, and does not only add to their gradients.
    bool updatesNext(int64_t ahead = 0) const { return nextMode(ahead) == Mode::Train; }
    /// Looks into the first replica's share of the step that would be taken next, and changes nothing.
    /// A step that has just been skipped is seen as it was, given the loss scale that it had.
    Probed probe(const Batch& batch, int64_t step, std::optional<double> lossScale = std::nullopt);

    /// Throws InputError, and then changes nothing.
    void setPolicies(const Policies& policies);
    void setLearningRate(LearningRate rate) { rate_ = std::move(rate); }
    const LearningRate& learningRate() const { return rate_; }
    /// The count of good steps and of skips starts again.
    void setLossScale(double scale) { scaler_.restore({scale}); }

    /// Every worker must ask.
    Snapshot snapshot();
    /// The snapshot may have been taken under other policies.
    void restore(const Snapshot& snapshot);
    /// Once it is prepared: throws an InputError that says what `snapshot` lacks, or has that does not fit.
    void requireFits(const Snapshot& snapshot);

    OptimizerState optimizerState();
    /// Before the first step. It takes the slots that its optimizer has and that fit their variables.
    void loadOptimizerState(const OptimizerState& earlier);

    Runner& runner(size_t replica = 0) { return replicas_.all().at(replica); }
    const Runner& runner() const { return replicas_.first(); }
    const LossScaler& scaler() const { return scaler_; }
    /// Updates so far.
    int64_t iterations() const { return goodSteps_ / batchesPerUpdate(); }

private:
    int64_t batchesPerUpdate() const { return runner().task().optimizer.batchesPerUpdate; }
    StepScalars scalarsOf(int64_t step, int64_t ahead = 0) const;
    StepResult conclude(const Replicas::Outcome& ofReplicas);
    Mode nextMode(int64_t ahead = 0) const {
        return (goodSteps_ + ahead + 1) % batchesPerUpdate() == 0 ? Mode::Train : Mode::Accumulate;
    }
    void settleScaling();

    Replicas replicas_;
    LearningRate rate_;
    LossScaler scaler_;
    int64_t goodSteps_ = 0;
};

}  // namespace mantissa
