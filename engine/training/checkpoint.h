#pragma once

#include "engine/diagnostics/overflow_fix.h"
#include "engine/diagnostics/probes/probe_schedule.h"
#include "engine/diagnostics/run_monitor.h"
#include "engine/training/early_stopping.h"

namespace mantissa {

/// What an experiment remembers of one run, beside its trainer.
struct RunProgress {
    EndRecord tally{};
    int64_t closedAt = -1;    // The last step at which it was validated and reviewed.
    LayerPolicies used{};     // By their own names. Gathered at each change.
    std::string lossFault{};  // Why the last loss was not finite, if it was not.
    bool validationIsNan = false;
    bool awaitsProbe = false;
    RunMonitor monitor{};
    std::optional<double> healthyScale{};
    std::map<std::string, Fault> faults{};  // The latest of each layer.

    bool active() const { return tally.status == RunStatus::Running; }
};

/// All that a run's next step depends on, and all that its records do. Batches and random draws follow from the step.
struct Checkpoint {
    RunProgress progress{};  // Its faults lack their batches.
    Policies policies{};
    std::optional<double> learningRate{};  // If the user has set one.
    TrainerSnapshot own{};
    /// Null if there is none, or it has failed.
    std::shared_ptr<const TrainerSnapshot> twin{};
    EarlyStopping::State stopping{};
    ProbeSchedule::State probes{};

    int64_t step() const { return progress.tally.steps; }
};

struct CheckpointRule {
    /// 0 leaves it to the timer.
    int64_t everySteps = 0;
    double everyMilliseconds = 30'000;
    /// Whether a run that finishes or fails gets one too. One that is stopped always does.
    bool whenEnded = true;
};

}  // namespace mantissa
