#pragma once

#include "engine/training/trainer.h"

namespace mantissa {

/// The first steps of a run, taken to judge a policy by.
struct ShortRun {
    std::vector<double> losses{};
    /// What ruled the policy out, whatever its loss: an overflow, or a tensor that vanishes.
    std::optional<Cause> fault{};
    /// By layer, from 0 to about 1: the most harm that the probes put down to it.
    std::map<std::string, double> suspicion{};

    /// How far its mean loss over the second half is from the baseline's, as a share of that. So that noise near a
    /// loss of zero counts for little, it is a share of no less than a tenth of the first loss.
    double gapTo(const ShortRun& baseline) const;
};

/// Takes steps until there are `steps`, or `isEnough` says so of their number. A batch that is skipped as the scale
/// finds its ceiling is taken again, so that every policy has the same updates.
ShortRun takeShortRun(Trainer& trainer, BatchSource& source, int64_t steps,
                      const std::function<bool(int64_t)>& isEnough);

}  // namespace mantissa
