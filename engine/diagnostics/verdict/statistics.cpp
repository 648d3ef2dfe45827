#include "engine/diagnostics/verdict/statistics.h"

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
