#pragma once

#include <optional>

#include "engine/numerics/policy.h"

namespace mantissa {

/// Demonstrates lost updates: adds one number repeatedly to a total that is stored in `format`, under each UpdateMode.
class RunningSum {
public:
    RunningSum(Format format, double start, double addend);

    void add();

    int64_t additions() const { return additions_; }
    double exact() const { return start_ + static_cast<double>(additions_) * addend_; }
    double total(UpdateMode mode) const { return totals_.at(static_cast<size_t>(mode)); }
    /// Once round-to-nearest has lost an addition, returns the number of additions before that one.
    std::optional<int64_t> stalledAfter() const { return stalledAfter_; }

private:
    Format format_;
    double start_;
    double addend_;
    int64_t additions_ = 0;
    std::array<double, kUpdateModes.entries.size()> totals_{};
    double compensation_ = 0;
    std::optional<int64_t> stalledAfter_;
};

}  // namespace mantissa
