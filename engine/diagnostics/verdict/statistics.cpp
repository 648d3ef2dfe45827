#include "engine/diagnostics/verdict/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace mantissa {
namespace {

/// Returns P(|T| < √ν tan θ) for whole degrees of freedom ν, by the finite series of Abramowitz and Stegun, 26.7.3-4.
double studentTCentralProbability(double angle, int degreesOfFreedom) {
    const double cosine = std::cos(angle);
    const bool odd = degreesOfFreedom % 2 == 1;
    double sum = 0, term = odd ? cosine : 1;
    for (int power = odd ? 1 : 0; power <= degreesOfFreedom - 2; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return odd ? 2 / std::numbers::pi * (angle + std::sin(angle) * sum) : std::sin(angle) * sum;
}

/// The least-squares line through values at equal spacing.
struct Line {
    explicit Line(std::span<const double> values)
        : mean(meanOf(values)), halfLength(static_cast<double>(values.size() - 1) / 2) {
        double product = 0, total = 0;
        for (double position = -halfLength; const double value : values) {
            product += position * (value - mean);
            squares += position * position;
            total += (value - mean) * (value - mean);
            ++position;
        }
        slope = product / squares;
        deviation = std::sqrt(std::max(0.0, total - product * slope) / static_cast<double>(values.size() - 2));
    }

    double mean, halfLength, slope = 0, deviation = 0;
    double squares = 0;  // Of the positions, from their middle.
};

}  // namespace

double meanOf(std::span<const double> values) {
    // It sums differences from the first value, so that equal values have exactly that mean and no spread.
    const auto add = [&](double sum, double value) { return sum + (value - values.front()); };
    return values.front() +
           std::accumulate(values.begin(), values.end(), 0.0, add) / static_cast<double>(values.size());
}

double standardDeviationOf(std::span<const double> values) {
    if (values.size() < 2) return 0;
    const double mean = meanOf(values);
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

double deviationFromLine(std::span<const double> values) {
    return values.size() < 3 ? standardDeviationOf(values) : Line(values).deviation;
}

Estimate estimateEndOf(std::span<const double> series, double deviation, double overhang) {
    if (series.size() < 3) return {series.back(), deviation};
    const Line line(series);
    const double variance = std::pow(std::max(deviation, line.deviation), 2), slopeVariance = variance / line.squares;
    // James-Stein shrinkage: a slope within two standard errors of zero is taken as zero.
    const double shrinkage =
        line.slope * line.slope > 4 * slopeVariance ? 1 - 4 * slopeVariance / (line.slope * line.slope) : 0;
    const double toEnd = line.halfLength + overhang;
    return {line.mean + shrinkage * line.slope * toEnd,
            std::sqrt(variance / static_cast<double>(series.size()) + shrinkage * slopeVariance * toEnd * toEnd)};
}

double studentTCriticalValue(double probability, int degreesOfFreedom) {
    double low = 0, high = std::numbers::pi / 2;  // It bisects the angle θ.
    for (int halvings = 0; halvings < 60; ++halvings) {
        const double middle = (low + high) / 2;
        (studentTCentralProbability(middle, degreesOfFreedom) < probability ? low : high) = middle;
    }
    return std::sqrt(degreesOfFreedom) * std::tan(low);
}

Interval Interval::around(double estimate, double standardError, int degreesOfFreedom) {
    const double margin = studentTCriticalValue(0.95, degreesOfFreedom) * standardError;
    return {estimate, estimate - margin, estimate + margin, standardError};
}

Interval intervalOfMean(std::span<const double> values) {
    return Interval::around(meanOf(values), standardDeviationOf(values) / std::sqrt(values.size()),
                            static_cast<int>(values.size()) - 1);
}

}  // namespace mantissa
