#pragma once

#include "engine/diagnostics/overflow_fix.h"
#include "engine/diagnostics/probes/probe_schedule.h"
#include "engine/diagnostics/run_monitor.h"
#include "engine/diagnostics/verdict/evidence_log.h"
#include "engine/training/early_stopping.h"

namespace mantissa {

/// The state that an experiment keeps for one run, apart from its trainer.
struct RunProgress {
    EndRecord totals{};
    int64_t lastValidatedStep = -1;  // The last step at which it was validated and early stopping was applied.
    /// Every policy that a layer has had, by the policy's name. It is updated at each change.
    LayerPolicies policiesUsed{};
    std::string nonFiniteLossCause{};  // Why the last loss was not finite, if it was not.
    bool validationIsNotFinite = false;
    bool awaitsProbe = false;
    RunMonitor monitor{};
    /// The highest loss scale at any skip since the last fix, leaving out the skips by which dynamic scaling probes.
    std::optional<double> healthyScale{};
    std::map<std::string, FixableSkip> fixableSkips{};  // The latest one in each layer, by the layer's name.
    EvidenceLog evidence{};

    bool active() const { return totals.status == RunStatus::Running; }
};

/// Everything that a run's next step and its later records depend on. Batches and random draws follow from the step.
struct Checkpoint {
    RunProgress progress{};  // Its fixable skips are saved without their batches.
    Policies policies{};
    std::optional<double> learningRate{};  // The rate that the user has set in place of the schedule, if any.
    TrainerSnapshot trainer{};
    /// Null if the experiment has no twin, or the twin has failed.
    std::shared_ptr<const TrainerSnapshot> twin{};
    std::shared_ptr<const TrainerSnapshot> nudgedTwin{};  // Null unless it is still training.
    EarlyStopping::State stopping{};
    ProbeSchedule::State probes{};

    int64_t step() const { return progress.totals.steps; }
};

/// Says how often an experiment is checkpointed.
struct CheckpointRule {
    /// The interval in steps. If it is 0, everyMilliseconds decides.
    int64_t everySteps = 0;
    double everyMilliseconds = 30'000;
    /// Whether a run that finishes or fails gets a last checkpoint. A run that is stopped always does.
    bool whenEnded = true;
    /// If not, the run saves no weights at all, not even at a skip.
    bool isOn = true;
};

}  // namespace mantissa
