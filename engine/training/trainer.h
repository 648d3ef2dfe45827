#pragma once

#include "engine/diagnostics/probes/probe_step.h"
#include "engine/distributed/replicas.h"
#include "engine/project/optimizer_state.h"
#include "engine/training/learning_rate.h"
#include "engine/training/trainer_snapshot.h"

namespace mantissa {

struct StepResult {
    double loss;  // The unscaled loss, before the update.
    double lossScale;
    double learningRate;
    StepOutcome outcome;
    std::optional<Cause> cause{};  // Why the step was not committed. Empty if it was.
    std::optional<UpdateTally> tally{};

    /// Returns the fraction of non-zero updates that changed nothing, if any were counted.
    std::optional<double> lostUpdates() const {
        return tally && tally->attempted > 0 ? std::optional(tally->lost / tally->attempted) : std::nullopt;
    }
};

/// Trains one variant of a model, a step at a time. It joins the replicas, the loss scaler and the learning rate.
class Trainer {
public:
    using Snapshot = TrainerSnapshot;

    /// Throws InputError.
    Trainer(const Task& task, const Variant& variant, LearningRate rate, const Weights& weights, Arena& arena,
            ReplicaGroup* group = nullptr);

    /// Compiles the plan and creates the slots for such a batch, ahead of its step. Throws InputError.
    void prepare(const Batch& batch) { replicas_.prepare(nextMode(), batch); }
    /// Either commits the whole step, or changes only the loss scale and whatever else the framework's SkipRules say.
    /// `step` keys the random draws.
    StepResult step(const Batch& batch, int64_t step);
    /// Queues a step behind `ahead` others, with the scale and the rate that it will have if those are all committed.
    Replicas::Queued enqueue(const Batch& batch, int64_t step, int64_t ahead, Buffer& foundInf);
    /// Reads the result of the earliest queued step, which must have been committed, and updates the loss scaler.
    StepResult accept(const Replicas::Queued& queued);
    Evaluation evaluate(const Batch& batch, bool withPredictions = false) {
        return replicas_.evaluate(batch, withPredictions);
    }
    /// Whether the next step, or the one `ahead` steps after it, updates the weights rather than only accumulating.
    bool updatesNext(int64_t ahead = 0) const { return nextMode(ahead) == Mode::Train; }
    /// Probes the first replica's shard of the next step, and changes nothing. To see a step that has just been skipped
    /// as it was, pass the loss scale that it had.
    ProbeResult probe(const Batch& batch, int64_t step, std::optional<double> lossScale = std::nullopt,
                      std::span<const Recipe> otherRecipes = {});

    /// Throws InputError, and then changes nothing.
    void setPolicies(const Policies& policies);
    void setLearningRate(LearningRate rate) { rate_ = std::move(rate); }
    const LearningRate& learningRate() const { return rate_; }
    /// Sets the scale, and restarts the scaler's counts of good steps and of skips.
    void setLossScale(double scale) { scaler_.restore({scale}); }

    /// Copies the state to the host. It is a collective, so every worker must call it.
    Snapshot snapshot();
    /// As snapshot(), without what the last step, which was skipped, did to the moving statistics.
    Snapshot snapshotBeforeSkip();
    /// If the last step was skipped, takes back what it did to the moving statistics, so that it can be tried again.
    void undoSkippedStatistics();
    /// The snapshot may have been taken under other policies.
    void restore(const Snapshot& snapshot);
    /// Throws an InputError that says what `snapshot` lacks, or has that does not fit. Call prepare() first.
    void requireFits(const Snapshot& snapshot);

    OptimizerState optimizerState();
    /// Loads the slots that this optimizer has and that fit their variables. Call it before the first step.
    void loadOptimizerState(const OptimizerState& earlier);
    /// Replaces the weights with their moving averages, if the optimizer keeps any. It is a collective.
    void adoptAverages();

    Runner& runner(size_t replica = 0) { return replicas_.all().at(replica); }
    const Runner& runner() const { return replicas_.first(); }
    const LossScaler& scaler() const { return scaler_; }
    /// Returns the number of weight updates so far.
    int64_t iterations() const { return goodSteps_ / batchesPerUpdate(); }

private:
    int64_t batchesPerUpdate() const { return runner().task().optimizer.batchesPerUpdate; }
    StepScalars stepScalars(int64_t step, int64_t ahead = 0) const;
    StepResult finishStep(const Replicas::Outcome& replicaOutcome);
    Mode nextMode(int64_t ahead = 0) const {
        return (goodSteps_ + ahead + 1) % batchesPerUpdate() == 0 ? Mode::Train : Mode::Accumulate;
    }
    /// Turns automatic loss scaling on or off to suit the present policies.
    void updateScalingMode();

    Replicas replicas_;
    LearningRate rate_;
    LossScaler scaler_;
    int64_t goodSteps_ = 0;
    Replicas::Statistics statisticsBeforeSkip_;
};

}  // namespace mantissa
