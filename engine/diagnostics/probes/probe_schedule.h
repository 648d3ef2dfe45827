#pragma once

#include <cstdint>

namespace mantissa {

/// Chooses the steps to probe: the first, and then as many as fit a time budget, spread evenly to the end of the run.
class ProbeSchedule {
public:
    /// The fraction of a run's time that probes may take.
    static constexpr double kTimeBudget = 0.025;
    static constexpr int64_t kMaxProbes = 500;

    struct State {
        int64_t steps = 0, lastProbed = 0;
        double firstStepMilliseconds = 0, laterStepsMilliseconds = 0;  // The first step is slow, so it is kept apart.
        /// The time in all probes so far, and in the last one without its planning.
        double spentMilliseconds = 0, lastProbeMilliseconds = 0;
        bool lastSkipped = false;
        bool sawAGoodStep = false;
    };

    /// `every` is a fixed interval in steps, whatever that costs. If it is 0, the time budget decides.
    ProbeSchedule(int64_t totalSteps, int64_t every) : totalSteps_(totalSteps), every_(every) {}

    /// Whether this step is to be probed. Once it is true, it stays true until noteProbe() is called.
    bool isDue(int64_t step) const;
    bool isFirst() const { return state_.lastProbed == 0; }
    bool hasFixedInterval() const { return every_ > 0; }

    void noteStep(double milliseconds, bool skipped);
    /// Records a probe, after its step. `milliseconds` includes the planning, which later probes will not need.
    void noteProbe(int64_t step, double milliseconds, double planningMilliseconds);
    /// Records a probe that was not scheduled. It leaves less of the budget for the others.
    void noteExtraProbe(double milliseconds) { state_.spentMilliseconds += milliseconds; }

    /// Returns the fraction of the time so far that probes have taken.
    double timeFraction() const;

    const State& state() const { return state_; }
    void restore(const State& state) { state_ = state; }

private:
    int64_t totalSteps_, every_;
    State state_;
};

}  // namespace mantissa
