#pragma once

#include <functional>

#include "engine/training/divergence.h"
#include "engine/training/early_stopping.h"
#include "engine/training/lookout.h"
#include "engine/training/probe_schedule.h"
#include "engine/training/records.h"
#include "engine/training/remedy.h"
#include "engine/training/run_control.h"
#include "engine/training/trainer.h"

namespace mantissa {

/// Twice as many batches are held in memory.
inline constexpr int64_t kMaxStepsPerExecution = 256;

using RecordSink = std::function<void(const Record&)>;

/// Steps some variants and one float32 twin in lockstep, from the same weights, on the same batches and random draws.
class Experiment {
public:
    struct Setup {
        const Graph& graph;
        const Weights& weights;
        const Recipe& recipe;
        const std::vector<Variant>& variants;
        bool twin = true;
        /// How many steps are queued for each time that the host waits. 0 leaves it to the back end.
        int64_t stepsPerExecution = 0;
        bool probes = false;
        /// What came with the weights, if anything.
        const OptimizerState* optimizerState = nullptr;
    };

    /// Throws InputError for anything that would stop the first step.
    Experiment(const Setup& setup, BatchSource& source, Backend& backend);

    int64_t totalSteps() const { return totalSteps_; }

    const Trainer& trainer(size_t variant) const { return *runs_[variant].trainer; }

    /// Before run(), for one variant: starts at the checkpoint's step, with its fault mended. `skips` came before it.
    void takeUp(const Checkpoint& checkpoint, int64_t skips);

    /// Runs on the calling thread until every variant has had its EndRecord. Call it once.
    void run(RunControl& control, const RecordSink& sink);

    std::vector<NamedArray> weights(size_t variant) const { return runs_[variant].trainer->runner().weights(); }
    OptimizerState optimizerState(size_t variant) const { return runs_[variant].trainer->optimizerState(); }
    std::vector<NamedArray> twinWeights() const {
        return twin_ ? twin_->runner().weights() : std::vector<NamedArray>{};
    }

private:
    struct Run {
        std::unique_ptr<Trainer> trainer;
        DivergenceMeter divergence;
        std::optional<EarlyStopping> stopping{};
        LayerPolicies used{};  // By their own names. Gathered at each change.
        EndRecord tally{};
        std::string lossFault{};  // Why the last loss was not finite, if it was not.
        bool validationIsNan = false;
        bool awaitsProbe = false;
        Lookout lookout{};
        std::optional<double> healthyScale{};
        std::map<std::string, Fault> faults{};  // The latest of each layer.
        AnswersRecord answers{};
        std::vector<double> milliseconds{};

        bool active() const { return tally.status == RunStatus::Running; }
        /// Why a run that has taken all its steps has failed even so. Empty if it has not.
        std::string faultAtEnd() const;
    };

    /// A step that has not been recorded. Whatever is missing from it, or was voided, is done when it is settled.
    struct Pending {
        int64_t number;
        Batch batch;
        std::map<const Trainer*, Replicas::Queued> queued{};
        std::map<size_t, std::function<double()>> divergences{};  // By variant.

        bool wasCommitted(const Trainer& trainer) const;
        StepResult resultOf(Trainer& trainer) const;
    };

    bool anyActive() const;
    void takeSteps(RunControl& control, const RecordSink& sink);
    void enqueue(int64_t number, Batch batch);
    /// Records the earliest so many steps, and all that a skip among them has voided.
    void settle(size_t count, const RecordSink& sink);
    void record(const Pending& step, double startedAt, const RecordSink& sink);
    double recordTwin(const Pending& step, const RecordSink& sink);
    void apply(const RunChange& change, int64_t stepsTaken, const RecordSink& sink);
    void endEpoch(int64_t number, const RunControl& control, const RecordSink& sink);
    void finish(size_t variant, const RecordSink& sink);
    void end(size_t variant, RunStatus status, std::string reason, const RecordSink& sink);

    // experiment_insight.cpp
    /// Where gradients accumulate, a run waits for its next update, and skips put runs out of step.
    bool isDueForProbe(int64_t number, const Batch& batch);
    /// With nothing queued before it or behind it.
    void takeProbedStep(int64_t number, Batch batch, const RecordSink& sink);
    void noteFault(size_t variant, const Pending& step, const StepResult& result, double twinLoss,
                   const RecordSink& sink);
    /// Throws InputError.
    void mendRun(size_t variant, const Fault& fault, int64_t stepsTaken, const RecordSink& sink);
    /// Takes the checkpoint's step again.
    void retake(const Fault& fault, const RecordSink& sink);
    /// Of every format that the run has used so far.
    std::string noteArithmetic(Run& run) const;

    BatchSource& source_;
    Arena arena_;
    int64_t totalSteps_;
    std::vector<Run> runs_;
    std::unique_ptr<Trainer> twin_;
    bool twinFailed_ = false;
    std::vector<double> stepMilliseconds_, twinMilliseconds_;
    std::optional<double> learningRate_;  // If the user has set one.
    std::optional<ProbeSchedule> schedule_;
    int64_t batchRows_ = 0;
    std::optional<Fault> takenUp_;
    std::optional<double> twinLossAhead_;  // Of a step that the twin took before the checkpoint was made.

    size_t stepsPerExecution_;
    /// Shared by every trainer, so that a skip voids all that is behind it and they stay in lockstep. Null if nothing
    /// is queued ahead.
    std::unique_ptr<Buffer> latch_;
    std::deque<Pending> pending_;
    double untimedSince_ = 0;
};

}  // namespace mantissa
