#include "engine/diagnostics/probes/probe_schedule.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

/// This larger budget applies to one probe, if the second half of a run would otherwise have none.
constexpr double kLastProbeTimeBudget = 0.04;

}  // namespace

bool ProbeSchedule::isDue(int64_t step) const {
    // Silent problems do not show in a skipped step, so the first probe is repeated once the loss scale has settled.
    if (isFirst() || (!state_.sawAGoodStep && !state_.lastSkipped)) return true;
    if (every_ > 0) return step / every_ > state_.lastProbed / every_;
    if (state_.steps < 2) return false;
    const double expected =
        state_.laterStepsMilliseconds / static_cast<double>(state_.steps - 1) * static_cast<double>(totalSteps_);
    const auto affordableIn = [&](double budget) {
        return std::floor((budget * expected - state_.spentMilliseconds) / state_.lastProbeMilliseconds);
    };
    double affordable = affordableIn(kTimeBudget);
    if (affordable < 1 && state_.lastProbed < totalSteps_ / 2)
        affordable = std::min(affordableIn(kLastProbeTimeBudget), 1.0);
    if (!(affordable >= 1)) return false;
    // The very last batch may be short, and would need plans of its own.
    const double interval = std::floor(static_cast<double>(totalSteps_ - 1 - state_.lastProbed) / affordable);
    const double shortest = std::max(state_.lastProbeMilliseconds / (kTimeBudget * expected), 1.0 / kMaxProbes) *
                            static_cast<double>(totalSteps_);
    return static_cast<double>(step - state_.lastProbed) >= std::max(interval, shortest);
}

void ProbeSchedule::noteStep(double milliseconds, bool skipped) {
    (state_.steps++ == 0 ? state_.firstStepMilliseconds : state_.laterStepsMilliseconds) += milliseconds;
    state_.lastSkipped = skipped;
}

void ProbeSchedule::noteProbe(int64_t step, double milliseconds, double planningMilliseconds) {
    state_.lastProbed = step;
    state_.spentMilliseconds += milliseconds;
    state_.lastProbeMilliseconds = milliseconds - planningMilliseconds;
    state_.sawAGoodStep |= !state_.lastSkipped;
}

double ProbeSchedule::timeFraction() const {
    return state_.spentMilliseconds == 0
               ? 0
               : state_.spentMilliseconds /
                     (state_.spentMilliseconds + state_.firstStepMilliseconds + state_.laterStepsMilliseconds);
}

}  // namespace mantissa
