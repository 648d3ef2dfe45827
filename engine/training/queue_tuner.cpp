#include "engine/training/queue_tuner.h"

#include <algorithm>
#include <utility>

namespace mantissa {

void QueueTuner::noteStep(double milliseconds) {
    constexpr double kNoise = 0.02;
    ++steps_;
    milliseconds_ += milliseconds;
    if (milliseconds_ < kTrialMilliseconds || steps_ < 2 * value_) return;
    const double throughput = static_cast<double>(std::exchange(steps_, 0)) / std::exchange(milliseconds_, 0);
    const double gain = throughput / std::exchange(lastThroughput_, throughput) - 1;
    // If the throughput makes no difference, a shorter queue is better.
    rising_ = rising_ ? gain > kNoise : gain < -kNoise;
    const int64_t next = value_ + (rising_ ? 1 : -1) * std::max<int64_t>(1, value_ / 2);
    if (next <= 0) rising_ = true;
    const auto maxForPromptStop =
        static_cast<int64_t>(std::min(throughput * kTrialMilliseconds, static_cast<double>(limit_)));
    value_ = next <= 0 ? initial_ : std::clamp<int64_t>(maxForPromptStop, 1, next);
}

}  // namespace mantissa
