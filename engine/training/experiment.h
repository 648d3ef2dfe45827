#pragma once

#include "engine/training/assessor.h"
#include "engine/training/batch_prefetcher.h"
#include "engine/training/checkpointer.h"
#include "engine/training/prober.h"
#include "engine/training/run_changes.h"

namespace mantissa {

/// The training loop. It steps some variants and one float32 twin in lockstep, from the same weights, on the same
/// batches and with the same random draws.
class Experiment {
public:
    struct Setup {
        const Graph& graph;
        const Weights& weights;
        const TrainingConfig& training;
        const std::vector<Variant>& variants;
        bool twin = true;
        int64_t stepsPerExecution = 0;  // See StepQueue.
        bool probes = false;
        /// The optimizer state that was saved with the weights, if any.
        const OptimizerState* optimizerState = nullptr;
        PlannedChanges changes{};
        std::optional<CheckpointRule> checkpoints{};
        /// Without a group, replicas take turns on the one back end.
        ReplicaGroup* group = nullptr;
        /// Whether more steps are probed as time allows. Without that, a run's findings are the same every time.
        bool timedProbes = true;
        /// Whether it starts only when no other job of this process is training. See acquireJobLock().
        bool waitsItsTurn = true;
        /// Whether a skip that a fix may cure is recorded with an OverflowSnapshot.
        bool keepsSnapshots = true;
    };

    /// Throws InputError for anything that would stop the first step.
    Experiment(const Setup& setup, BatchSource& source, Backend& backend);
    Experiment(const Experiment&) = delete;
    Experiment& operator=(const Experiment&) = delete;

    /// Makes run() start by fixing the snapshot's overflow and taking that step again. The experiment must have one
    /// variant. `skips` is the number of steps that were skipped before that one.
    void resumeFromOverflow(const OverflowSnapshot& snapshot, int64_t skips);
    /// Makes run() continue from a checkpoint of each variant. Throws InputError if one does not fit the model.
    void resume(const std::vector<Checkpoint>& checkpoints);

    /// Trains on the calling thread until every variant has had its EndRecord. Call it once. A worker that fails
    /// then throws, since the other workers would wait for it.
    void run(RunControl& control, const RecordSink& output);

    int64_t totalSteps() const { return totalSteps_; }
    const Trainer& trainer(size_t variant) const { return *group_.runs[variant].trainer; }
    std::vector<NamedArray> weights(size_t variant) const { return trainer(variant).runner().weights(); }
    bool hasTwin(size_t variant) const { return group_.hasTwin(variant); }
    std::vector<NamedArray> twinWeights() const;
    OptimizerState optimizerState(size_t variant) const { return group_.runs[variant].trainer->optimizerState(); }
    /// The learning rate that the user has set in mid-run, if any.
    std::optional<double> learningRate() const { return group_.learningRate; }

private:
    void addTwins(const Setup& setup, const Task& task, const LearningRate& rate, const Weights& start);
    void trainLoop(RunControl& control, const RecordSink& sink);
    void takeStep(int64_t number, Batch batch, const RecordSink& sink);
    /// Finishes and records the oldest `count` steps of the queue.
    void drain(size_t count, const RecordSink& sink);
    void drainAll(const RecordSink& sink) { drain(queue_.size(), sink); }
    void finishStep(const PendingStep& step, double startedAt, const RecordSink& sink);
    /// Returns the twin's loss.
    double finishTwinStep(const PendingStep& step, const RecordSink& sink);
    StepRecord recordStep(size_t variant, const PendingStep& step, const StepResult& result);
    void reportStep(size_t variant, const PendingStep& step, const StepRecord& record, const StepResult& result,
                    const RecordSink& sink);

    /// Returns the change that is planned for after that step, on top of any unplanned ones that have been made.
    RunChange plannedChange(int64_t stepsTaken) const;
    void apply(const RunChange& change, int64_t stepsTaken, const RecordSink& sink);

    /// Validates each active variant and the twin, and applies early stopping.
    void endEpoch(int64_t number, const RunControl& control, const RecordSink& sink);
    /// Ends a run that has taken all its steps, as finished or as failed.
    void complete(size_t variant, const RecordSink& sink);
    /// `isBetweenSteps` is false if an exception broke a step off, so that the state is not fit to be saved.
    void end(const std::vector<size_t>& variants, RunStatus status, const std::string& reason, const RecordSink& sink,
             bool isBetweenSteps = true);

    BatchSource& source_;
    ReplicaGroup singleWorker_;
    ReplicaGroup& workers_;
    Arena arena_;
    int64_t totalSteps_;
    PlannedChanges changes_;
    int64_t resumedAt_ = 0;
    std::optional<FixableSkip> skipToFix_;  // See resumeFromOverflow().

    RunGroup group_;
    StepQueue queue_;
    Prober prober_;
    Checkpointer checkpointer_;
    Assessor assessor_;
    bool waitsItsTurn_;
    bool probes_;
    bool keepsSnapshots_;
    std::optional<BatchPrefetcher> batches_;
};

}  // namespace mantissa
