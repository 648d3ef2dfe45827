#pragma once

#include <optional>

#include "engine/numerics/policy.h"

namespace mantissa {

/// One number added again and again to a total that is kept in a format, in each of the ways that an update can be.
class RunningSum {
public:
    RunningSum(Format format, double start, double addend);

    void add();

    int64_t additions() const { return additions_; }
    double exact() const { return start_ + static_cast<double>(additions_) * addend_; }
    double total(UpdateMode mode) const { return totals_.at(static_cast<size_t>(mode)); }
    /// The additions that moved the total under nearest rounding, once one has failed to.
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
