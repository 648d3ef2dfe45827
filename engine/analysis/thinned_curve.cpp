#include "engine/analysis/thinned_curve.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace mantissa {

ThinnedCurve::ThinnedCurve(double firstStep, double lastStep, int columns)
    : firstStep_(firstStep), columnsPerStep_(columns / std::max(lastStep - firstStep, 1.0)), columns_(columns + 2) {}

void ThinnedCurve::add(int64_t step, double value) {
    const double place = (static_cast<double>(step) - firstStep_) * columnsPerStep_ + 1;
    Column& column = columns_[static_cast<size_t>(std::clamp(place, 0.0, static_cast<double>(columns_.size() - 1)))];
    if (!std::isfinite(value)) {
        if (!std::exchange(column.hasOther, true)) column.stepOfOther = step;
        return;
    }
    const Point point{step, value};
    if (!std::exchange(column.hasFinite, true)) column.first = column.lowest = column.highest = point;
    if (value < column.lowest.value) column.lowest = point;
    if (value > column.highest.value) column.highest = point;
    column.last = point;
}

std::vector<ThinnedCurve::Point> ThinnedCurve::line() const {
    std::vector<Point> points;
    for (const Column& column : columns_) {
        if (!column.hasFinite) {
            if (column.hasOther) points.push_back({column.stepOfOther, NAN});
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

std::vector<int64_t> ThinnedCurve::notFinite() const {
    std::vector<int64_t> steps;
    for (const Column& column : columns_) {
        if (column.hasOther) steps.push_back(column.stepOfOther);
    }
    return steps;
}

}  // namespace mantissa
