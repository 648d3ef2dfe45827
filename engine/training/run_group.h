#pragma once

#include <functional>

#include "engine/diagnostics/divergence.h"
#include "engine/support/timing.h"
#include "engine/training/checkpoint.h"

namespace mantissa {

using RecordSink = std::function<void(const Record&)>;

/// One variant of an experiment while it trains.
struct LiveRun : RunProgress {
    LiveRun(std::unique_ptr<Trainer> made, Backend& backend, std::optional<EarlyStopping> rule)
        : trainer(std::move(made)), divergence(backend), stopping(std::move(rule)) {}

    std::unique_ptr<Trainer> trainer;
    Policies startingPolicies = trainer->runner().policies();
    DivergenceMeter divergence;
    std::optional<EarlyStopping> stopping{};
    PredictionsRecord predictions{};
    RunningMedian milliseconds{};
    bool hasRestoredBest = false;  // Whether early stopping has put an earlier epoch's weights back.

    /// Adds the layers' present policies to those that the run has used, and returns how the device runs them all.
    Arithmetic noteArithmetic(const BackendInfo& backend);
    /// After a change of policies, drops the findings that it may have cured.
    void forgetChangedLayers(const LayerPolicies& before, UpdateMode updateBefore);
};

/// The float32 copy of the model that the variants are compared with. It follows the first variant's framework.
struct Twin {
    std::unique_ptr<Trainer> trainer{};  // Null if the experiment has no twin.
    bool hasFailed = false;
    RunningMedian milliseconds{};
    /// The loss of the next step, if the twin had already taken it when the overflow snapshot was made.
    std::optional<double> lossAhead{};

    bool exists() const { return trainer != nullptr; }
    bool isTraining() const { return exists() && !hasFailed; }
};

/// The trainers that an experiment steps in lockstep. Its StepQueue, Prober and Checkpointer all work on this.
struct RunGroup {
    std::vector<LiveRun> runs{};  // By variant.
    Twin twin{};
    /// A second twin, whose weights start a little off. Its divergence from the first is what chance
    /// does to float32. It is dropped after step `nudgedUntil`.
    Twin nudged{};
    int64_t nudgedUntil = 0;
    std::optional<DivergenceMeter> drift{};
    /// The learning rate that the user has set in place of the schedule, if any.
    std::optional<double> learningRate{};

    /// Whether there is a twin of the variant's own framework. No other is a fair baseline.
    bool hasTwin(size_t variant) const;
    bool isTwinTraining(size_t variant) const { return hasTwin(variant) && twin.isTraining(); }
    bool nudgesAt(int64_t step) const { return step <= nudgedUntil && nudged.isTraining() && twin.isTraining(); }
    bool isAnyActive() const;
    std::vector<size_t> activeVariants() const;
    /// Returns the trainer of each variant, and then the twins'.
    std::vector<Trainer*> trainers() const;
    void restoreLearningRate(std::optional<double> rate);
};

}  // namespace mantissa
