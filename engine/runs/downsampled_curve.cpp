#include "engine/runs/downsampled_curve.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace mantissa {

DownsampledCurve::DownsampledCurve(double firstStep, double lastStep, int columns)
    : firstStep_(firstStep), columnsPerStep_(columns / std::max(lastStep - firstStep, 1.0)), columns_(columns + 2) {}

DownsampledCurve::Bucket DownsampledCurve::Bucket::of(Point point) {
    const bool isFinite = std::isfinite(point.value);
    return {point, point, point, point, isFinite, !isFinite, point.step};
}

void DownsampledCurve::Bucket::append(const Bucket& later) {
    if (later.hasNonFinite && !std::exchange(hasNonFinite, true)) firstNonFiniteStep = later.firstNonFiniteStep;
    if (!later.hasFinite) return;
    const bool isFirst = !std::exchange(hasFinite, true);
    if (isFirst) first = later.first;
    if (isFirst || later.lowest.value < lowest.value) lowest = later.lowest;
    if (isFirst || later.highest.value > highest.value) highest = later.highest;
    last = later.last;
}

size_t DownsampledCurve::columnOf(int64_t step) const {
    const double position = (static_cast<double>(step) - firstStep_) * columnsPerStep_ + 1;
    return static_cast<size_t>(std::clamp(position, 0.0, static_cast<double>(columns_.size() - 1)));
}

std::vector<DownsampledCurve::Point> DownsampledCurve::line() const {
    std::vector<Point> points;
    for (const Bucket& column : columns_) {
        if (!column.hasFinite) {
            if (column.hasNonFinite) points.push_back({column.firstNonFiniteStep, NAN});
            continue;
        }
        std::array four{column.first, column.lowest, column.highest, column.last};
        if (four[1].step > four[2].step) std::swap(four[1], four[2]);
        for (const Point& point : four) {
            if (points.empty() || points.back().step != point.step) points.push_back(point);
        }
    }
    return points;
}

std::vector<int64_t> DownsampledCurve::notFinite() const {
    std::vector<int64_t> steps;
    for (const Bucket& column : columns_) {
        if (column.hasNonFinite) steps.push_back(column.firstNonFiniteStep);
    }
    return steps;
}

void CurvePyramid::add(DownsampledCurve::Point point) {
    points_.push_back(point);
    for (size_t level = 0, below = points_.size(); below % kFanOut == 0; below /= kFanOut, ++level) {
        if (level == levels_.size()) levels_.emplace_back();
        DownsampledCurve::Bucket& merged = levels_[level].emplace_back();
        for (size_t part = below - kFanOut; part < below; ++part)
            merged.append(level == 0 ? DownsampledCurve::Bucket::of(points_[part]) : levels_[level - 1][part]);
    }
}

DownsampledCurve CurvePyramid::downsampled(double firstStep, double lastStep, int columns) const {
    const auto stepOf = [](const DownsampledCurve::Point& point) { return static_cast<double>(point.step); };
    const size_t before = std::ranges::lower_bound(points_, firstStep, {}, stepOf) - points_.begin();
    const size_t after = std::ranges::upper_bound(points_, lastStep, {}, stepOf) - points_.begin();
    DownsampledCurve curve(firstStep, lastStep, columns);
    for (size_t next = std::max<size_t>(before, 1) - 1, end = std::min(after + 1, points_.size()); next < end;) {
        const DownsampledCurve::Point& point = points_[next];
        const auto fitsTheColumn = [&](size_t length) {
            return next % length == 0 && next + length <= end &&
                   curve.columnOf(points_[next + length - 1].step) == curve.columnOf(point.step);
        };
        size_t levels = 0, length = 1;
        for (; fitsTheColumn(length * kFanOut); length *= kFanOut) ++levels;
        curve.add(point.step, levels == 0 ? DownsampledCurve::Bucket::of(point) : levels_[levels - 1][next / length]);
        next += length;
    }
    return curve;
}

}  // namespace mantissa
