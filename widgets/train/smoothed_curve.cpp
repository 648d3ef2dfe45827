#include "widgets/train/smoothed_curve.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

namespace mantissa {

size_t SmoothedCurve::windowFor(size_t points) {
    constexpr size_t kFewestWindows = 32;
    return std::max<size_t>(1, std::bit_floor(points / kFewestWindows));
}

const CurvePyramid& SmoothedCurve::update(const CurvePyramid& raw, size_t window) {
    if (window != window_) {
        *this = {};
        window_ = window;
    }
    for (const auto& [step, value] : std::span(raw.points()).subspan(means_.points().size()))
        means_.add({step, std::isfinite(value) ? meanWith(value) : value});
    return means_;
}

double SmoothedCurve::meanWith(double value) {
    if (block_.size() == window_) {
        tailSums_.assign(window_ + 1, 0);
        std::partial_sum(block_.rbegin(), block_.rend(), tailSums_.rbegin() + 1);
        block_.clear();
        blockSum_ = 0;
    }
    block_.push_back(value);
    blockSum_ += value;
    if (tailSums_.empty()) return blockSum_ / static_cast<double>(block_.size());
    return (blockSum_ + tailSums_[block_.size()]) / static_cast<double>(window_);
}

}  // namespace mantissa
