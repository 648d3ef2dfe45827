#pragma once

#include <cstdint>

namespace mantissa {

/// Tunes steps_per_execution by hill climbing, as Keras's "auto" does. It keeps moving the value in one direction while
/// throughput rises, and turns back when it does not.
class QueueTuner {
public:
    /// How long each value is tried for. No execution is allowed to take longer, so that a run stops promptly.
    static constexpr double kTrialMilliseconds = 250;

    QueueTuner(int64_t initial, int64_t limit) : initial_(initial), limit_(limit), value_(initial) {}

    /// Returns the number of steps to queue for each wait, from 1 to the limit.
    int64_t value() const { return value_; }
    void noteStep(double milliseconds);

private:
    int64_t initial_, limit_, value_;
    bool rising_ = true;
    int64_t steps_ = 0;
    double milliseconds_ = 0;
    double lastThroughput_ = 0;
};

}  // namespace mantissa
