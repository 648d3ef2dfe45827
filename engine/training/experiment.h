#pragma once

#include <functional>
#include <set>

#include "engine/diagnostics/divergence.h"
#include "engine/support/timing.h"
#include "engine/training/checkpoint.h"
#include "engine/training/queue_tuner.h"
#include "engine/training/run_control.h"

namespace mantissa {

/// Twice as many batches are held in memory.
inline constexpr int64_t kMaxStepsPerExecution = 256;

/// In place of their number: it is tuned, even on a back end that gains little by a queue.
inline constexpr int64_t kTunedStepsPerExecution = -1;

using RecordSink = std::function<void(const Record&)>;

/// Steps some variants and one float32 twin in lockstep, from the same weights, on the same batches and random draws.
class Experiment {
public:
    struct Setup {
        const Graph& graph;
        const Weights& weights;
        const TrainingConfig& training;
        const std::vector<Variant>& variants;
        bool twin = true;
        /// How many steps are queued for each time that the host waits. 0 tunes it on a GPU, and is 1 elsewhere.
        int64_t stepsPerExecution = 0;
        bool probes = false;
        /// What came with the weights, if anything.
        const OptimizerState* optimizerState = nullptr;
        /// By the step after which each is made.
        std::map<int64_t, RunChange> changes{};
        std::optional<CheckpointRule> checkpoints{};
        /// Without one, replicas take turns on the back end.
        ReplicaGroup* group = nullptr;
    };

    /// Throws InputError for anything that would stop the first step.
    Experiment(const Setup& setup, BatchSource& source, Backend& backend);

    int64_t totalSteps() const { return totalSteps_; }

    const Trainer& trainer(size_t variant) const { return *runs_[variant].trainer; }

    /// Before run(), for one variant: starts at the checkpoint's step, with its fault mended. `skips` came before it.
    void resumeFromOverflow(const OverflowSnapshot& overflowSnapshot, int64_t skips);

    /// Before run(): goes on from a backup of each variant, all of one step. Throws InputError if one does not fit.
    void resume(const std::vector<Checkpoint>& checkpoints);

    /// Runs on the calling thread until every variant has had its EndRecord. Call it once. A worker that cannot go on
    /// throws after that, since the others would wait for it.
    void run(RunControl& control, const RecordSink& sink);

    std::vector<NamedArray> weights(size_t variant) const { return runs_[variant].trainer->runner().weights(); }
    OptimizerState optimizerState(size_t variant) const { return runs_[variant].trainer->optimizerState(); }
    /// If the user has set one in mid-run.
    std::optional<double> learningRate() const { return learningRate_; }
    std::vector<NamedArray> twinWeights() const {
        return twin_ ? twin_->runner().weights() : std::vector<NamedArray>{};
    }

private:
    struct Run : RunProgress {
        Run(std::unique_ptr<Trainer> made, Backend& backend, std::optional<EarlyStopping> rule)
            : trainer(std::move(made)), divergence(backend), stopping(std::move(rule)) {}

        std::unique_ptr<Trainer> trainer;
        Policies startingPolicies = trainer->runner().policies();
        DivergenceMeter divergence;
        std::optional<EarlyStopping> stopping{};
        AnswersRecord answers{};
        RunningMedian milliseconds{};

        /// Why a run that has taken all its steps has failed even so. Empty if it has not.
        std::string faultAtEnd() const;
    };

    /// A step that has not been recorded. Whatever is missing from it, or was voided, is done when it is settled.
    struct Pending {
        int64_t number;
        Batch batch;
        std::set<size_t> probed{};  // Variants.
        std::map<const Trainer*, Replicas::Queued> queued{};
        std::map<size_t, std::function<double()>> divergences{};  // By variant.

        bool wasCommitted(const Trainer& trainer) const;
        StepResult resultOf(Trainer& trainer) const;
    };

    bool anyActive() const;
    void takeSteps(RunControl& control, const RecordSink& sink);
    void takeStep(int64_t number, Batch batch, const RecordSink& sink);
    void enqueue(int64_t number, Batch batch);
    /// Records the earliest so many steps, and all that a skip among them has voided.
    void settle(size_t count, const RecordSink& sink);
    void record(const Pending& step, double startedAt, const RecordSink& sink);
    double recordTwin(const Pending& step, const RecordSink& sink);
    /// The change that is planned for after that step, on top of any that were not planned.
    RunChange plannedChange(int64_t stepsTaken) const;
    void apply(const RunChange& change, int64_t stepsTaken, const RecordSink& sink);
    void endEpoch(int64_t number, const RunControl& control, const RecordSink& sink);
    /// Empty if any worker was stopped. Else all have the first one's figures, and so decide alike.
    std::optional<std::vector<Metric>> agreedOn(std::vector<Metric> metrics) const;
    std::vector<size_t> activeVariants() const;
    void finish(size_t variant, const RecordSink& sink);
    /// `isSound` says that no step was broken off halfway.
    void end(const std::vector<size_t>& variants, RunStatus status, const std::string& reason, const RecordSink& sink,
             bool isSound = true);

    // experiment_backup.cpp
    bool isDueForCheckpoint(int64_t number) const;
    /// With nothing queued.
    void saveCheckpoints(const std::vector<size_t>& variants, const RecordSink& sink);
    void setLearningRate(std::optional<double> rate);

    // experiment_insight.cpp
    /// Where gradients accumulate, a run waits for its next update, and skips put runs out of step.
    bool isDueForProbe(int64_t number, const Batch& batch, const RecordSink& sink);
    /// With nothing queued before it or behind it.
    void takeProbedStep(int64_t number, Batch batch, const RecordSink& sink);
    /// Empty if it fails, which ends all probing.
    std::optional<Probed> tryProbe(size_t variant, const Pending& step, std::optional<double> lossScale,
                                   const RecordSink& sink);
    /// After its step.
    void sendProbe(size_t variant, ProbeRecord record, const RecordSink& sink);
    /// The schedule would seldom meet the step that a user most wants to see.
    void probeFault(size_t variant, const Pending& step, double lossScale, const RecordSink& sink);
    void noteFault(size_t variant, const Pending& step, const StepResult& result, double twinLoss,
                   const RecordSink& sink);
    /// Throws InputError.
    void mendRun(size_t variant, const Fault& fault, int64_t stepsTaken, const RecordSink& sink);
    /// Takes the checkpoint's step again.
    void retake(const Fault& fault, const RecordSink& sink);
    /// Of every format that the run has used so far.
    std::string noteArithmetic(Run& run) const;

    BatchSource& source_;
    ReplicaGroup alone_;
    ReplicaGroup& group_;
    Arena arena_;
    int64_t totalSteps_;
    std::vector<Run> runs_;
    std::unique_ptr<Trainer> twin_;
    bool twinFailed_ = false;
    RunningMedian stepMilliseconds_, twinMilliseconds_;
    std::optional<double> learningRate_;  // If the user has set one.
    std::optional<ProbeSchedule> schedule_;
    int64_t batchRows_ = 0;
    std::optional<Fault> takenUp_;
    std::optional<double> twinLossAhead_;  // Of a step that the twin took before the checkpoint was made.

    int64_t resumedAt_ = 0;
    std::map<int64_t, RunChange> changes_;
    std::optional<CheckpointRule> checkpoints_;
    double checkpointDueAt_ = 0;

    size_t stepsPerExecution_;
    std::optional<QueueTuner> tuner_;
    /// Shared by every trainer, so that a skip voids all that is behind it and they stay in lockstep. Null if nothing
    /// is queued ahead.
    std::unique_ptr<Buffer> foundInf_;
    std::deque<Pending> pending_;
    double untimedSince_ = 0;
};

}  // namespace mantissa
