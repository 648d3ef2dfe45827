#include "engine/training/probe_schedule.h"

#include <algorithm>
#include <cmath>

namespace mantissa {

bool ProbeSchedule::isDue(int64_t step) const {
    // A skipped step shows nothing that is silent, so the first probe is made again once the scale has settled.
    if (isFirst() || (!state_.sawAGoodStep && !state_.lastSkipped)) return true;
    if (every_ > 0) return step / every_ > state_.lastProbed / every_;
    if (state_.steps < 2) return false;
    const double expected =
        state_.laterSteps / static_cast<double>(state_.steps - 1) * static_cast<double>(totalSteps_);
    const double affordable = std::floor((kShare * expected - state_.spent) / state_.cost);
    if (!(affordable >= 1)) return false;
    // The very last batch may be short, and would need plans of its own.
    const double interval = std::floor(static_cast<double>(totalSteps_ - 1 - state_.lastProbed) / affordable);
    const double shortest =
        std::max(state_.cost / (kShare * expected), 1.0 / kMostProbes) * static_cast<double>(totalSteps_);
    return static_cast<double>(step - state_.lastProbed) >= std::max(interval, shortest);
}

void ProbeSchedule::noteStep(double milliseconds, bool skipped) {
    (state_.steps++ == 0 ? state_.firstStep : state_.laterSteps) += milliseconds;
    state_.lastSkipped = skipped;
}

void ProbeSchedule::noteProbe(int64_t step, double milliseconds, double planningMilliseconds) {
    state_.lastProbed = step;
    state_.spent += milliseconds;
    state_.cost = milliseconds - planningMilliseconds;
    state_.sawAGoodStep |= !state_.lastSkipped;
}

double ProbeSchedule::shareSpent() const {
    return state_.spent == 0 ? 0 : state_.spent / (state_.spent + state_.firstStep + state_.laterSteps);
}

}  // namespace mantissa
