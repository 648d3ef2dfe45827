#include "engine/diagnostics/probes/error_meter.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace mantissa {
namespace {

struct ValueGroup {
    double count = 0, sum = 0;
};

/// Returns the variance within the groups, or 0 if they are too small to have one. `squares` is over all of them.
double varianceWithin(std::span<const ValueGroup> groups, double squares) {
    double count = 0, freedom = 0;
    for (const ValueGroup& group : groups) {
        if (group.count == 0) continue;
        squares -= group.sum * group.sum / group.count;
        count += group.count;
        freedom += group.count - 1;
    }
    return 2 * freedom < count || freedom == 0 ? 0 : squares / freedom;
}

}  // namespace

void ErrorMeter::add(const Array& own, const Array& baseline, int64_t stride) {
    const auto weight = static_cast<double>(stride);
    const auto addAll = [&](const auto& a, const auto& b) {
        for (size_t i = 0; i < a.size(); ++i) {
            const double x = a[i], y = b[i];
            errorSquares_ += weight * (x - y) * (x - y);
            ownSquares_ += weight * x * x;
            baselineSquares_ += weight * y * y;
            dot_ += weight * x * y;
        }
    };
    visitValues([&](const auto& a) { visitValues([&](const auto& b) { addAll(a, b); }, baseline.values); }, own.values);
    count_ += weight * static_cast<double>(own.size());
}

void ErrorMeter::addSpread(const Array& baseline, int64_t width, int64_t stride) {
    constexpr double kSumError = 1e-12;
    if (baseline.size() == 0) return;
    ValueGroup all;
    std::vector<ValueGroup> features(width), rows(1);
    double squares = 0;
    visitValues(
        [&](const auto& values) {
            int64_t feature = 0;
            for (const double value : values) {
                squares += value * value;
                for (ValueGroup* group : {&all, &features[feature], &rows.back()}) {
                    ++group->count;
                    group->sum += value;
                }
                feature += stride;
                if (feature < width) continue;
                feature %= width;
                rows.emplace_back();
            }
        },
        baseline.values);
    // A constant has no differences to drown, so it is measured against its magnitude.
    const double meanSquare = squares / all.count;
    double least = meanSquare;
    for (const double variance :
         {varianceWithin({&all, 1}, squares), varianceWithin(features, squares), varianceWithin(rows, squares)}) {
        if (variance > kSumError * meanSquare) least = std::min(least, variance);
    }
    spreadSquares_ += least * all.count * static_cast<double>(stride);
}

double ErrorMeter::error() const {
    return errorSquares_ == 0 ? 0 : std::sqrt(errorSquares_ / baselineSquares_);
}

double ErrorMeter::cosine() const {
    if (errorSquares_ == 0) return 1;
    return ownSquares_ == 0 || baselineSquares_ == 0 ? 0 : dot_ / std::sqrt(ownSquares_) / std::sqrt(baselineSquares_);
}

double ErrorMeter::errorOverSpread() const {
    return errorSquares_ == 0 ? 0 : std::sqrt(errorSquares_ / spreadSquares_);
}

double ErrorMeter::magnitude() const {
    return count_ == 0 ? 0 : std::sqrt(baselineSquares_ / count_);
}

double ErrorMeter::spread() const {
    return count_ == 0 ? 0 : std::sqrt(spreadSquares_ / count_);
}

}  // namespace mantissa
