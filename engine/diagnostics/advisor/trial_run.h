#pragma once

#include "engine/training/trainer.h"

namespace mantissa {

/// The first steps of a run, by which the advisor judges a policy.
struct TrialRun {
    std::vector<double> losses{};
    /// What ruled the policy out, whatever its loss: an overflow, or a tensor that vanishes.
    std::optional<Cause> failure{};
    /// The largest error that the probes attribute to each layer, from 0 to about 1.
    std::map<std::string, double> suspicion{};

    /// Returns the relative difference from the baseline in the mean loss over the second half. The denominator is at
    /// least a tenth of the first loss, so that noise near a loss of zero counts for little.
    double gapTo(const TrialRun& baseline) const;
};

/// Takes `steps` steps, or stops when `isEnough` returns true for the number taken. A batch that is skipped while the
/// loss scale finds its ceiling is retried, so that every policy makes the same updates.
TrialRun runTrial(Trainer& trainer, BatchSource& source, int64_t steps, const std::function<bool(int64_t)>& isEnough);

}  // namespace mantissa
