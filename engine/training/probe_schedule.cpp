#include "engine/training/probe_schedule.h"

#include <algorithm>
#include <cmath>

namespace mantissa {

bool ProbeSchedule::isDue(int64_t step) const {
    // A skipped step shows nothing that is silent, so the first probe is made again once the scale has settled.
    if (isFirst() || (!sawAGoodStep_ && !lastSkipped_)) return true;
    if (every_ > 0) return step / every_ > lastProbed_ / every_;
    if (steps_ < 2) return false;
    const double expected = laterSteps_ / static_cast<double>(steps_ - 1) * static_cast<double>(totalSteps_);
    const double affordable = std::floor((kShare * expected - spent_) / cost_);
    if (!(affordable >= 1)) return false;
    // The very last batch may be short, and would need plans of its own.
    const double interval = std::floor(static_cast<double>(totalSteps_ - 1 - lastProbed_) / affordable);
    const double shortest = std::max(cost_ / (kShare * expected), 1.0 / kMostProbes) * static_cast<double>(totalSteps_);
    return static_cast<double>(step - lastProbed_) >= std::max(interval, shortest);
}

void ProbeSchedule::noteStep(double milliseconds, bool skipped) {
    (steps_++ == 0 ? firstStep_ : laterSteps_) += milliseconds;
    lastSkipped_ = skipped;
}

void ProbeSchedule::noteProbe(int64_t step, double milliseconds, double planningMilliseconds) {
    lastProbed_ = step;
    spent_ += milliseconds;
    cost_ = milliseconds - planningMilliseconds;
    sawAGoodStep_ |= !lastSkipped_;
}

}  // namespace mantissa
