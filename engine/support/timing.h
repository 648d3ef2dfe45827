#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace mantissa {

/// Reads a monotonic clock, so only differences are meaningful.
inline double nowInMilliseconds() {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Returns 0 if there are no values.
inline double median(std::vector<double> values) {
    if (values.empty()) return 0;
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// Estimates the median of a series of any length, from a bounded and evenly spaced sample of it.
class RunningMedian {
public:
    void add(double value) {
        constexpr size_t kMaxKept = 4096;
        if (seen_++ % spacing_ != 0) return;
        kept_.push_back(value);
        if (kept_.size() < kMaxKept) return;
        for (size_t i = 0; i < kMaxKept / 2; ++i) kept_[i] = kept_[2 * i];
        kept_.resize(kMaxKept / 2);
        spacing_ *= 2;
    }

    bool empty() const { return kept_.empty(); }
    double value() const { return median(kept_); }

private:
    std::vector<double> kept_;
    size_t seen_ = 0, spacing_ = 1;
};

}  // namespace mantissa
