#pragma once

#include <cstdint>

namespace mantissa {

/// Chooses the steps to probe: the first, and then as many as fit a share of the run's time, evenly to its end.
class ProbeSchedule {
public:
    static constexpr double kShare = 0.025;
    static constexpr int64_t kMostProbes = 500;

    struct State {
        int64_t steps = 0, lastProbed = 0;
        double firstStep = 0, laterSteps = 0;  // The first is slow, and says little about the rest.
        double spent = 0, cost = 0;
        bool lastSkipped = false;
        bool sawAGoodStep = false;
    };

    /// Unless `every` is 0, it is the interval, whatever that costs.
    ProbeSchedule(int64_t totalSteps, int64_t every) : totalSteps_(totalSteps), every_(every) {}

    /// Stays so until there has been a probe.
    bool isDue(int64_t step) const;
    bool isFirst() const { return state_.lastProbed == 0; }
    bool hasFixedInterval() const { return every_ > 0; }

    void noteStep(double milliseconds, bool skipped);
    /// After its step. Planning is part of the time, but will not be needed again.
    void noteProbe(int64_t step, double milliseconds, double planningMilliseconds);
    /// One that was not due. Fewer of the others are then afforded.
    void noteExtraProbe(double milliseconds) { state_.spent += milliseconds; }

    /// Of all the time so far.
    double shareSpent() const;

    const State& state() const { return state_; }
    void restore(const State& state) { state_ = state; }

private:
    int64_t totalSteps_, every_;
    State state_;
};

}  // namespace mantissa
