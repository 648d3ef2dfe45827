#pragma once

#include <cstdint>

namespace mantissa {

/// Chooses how many steps are queued for each wait. It moves on while throughput rises, and turns back when it does
/// not.
class QueueTuner {
public:
    /// Each value is tried for so long. No execution is made to take longer, so that a stop stays prompt.
    static constexpr double kMilliseconds = 250;

    QueueTuner(int64_t initial, int64_t limit) : initial_(initial), limit_(limit), value_(initial) {}

    /// From 1 to the limit.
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
