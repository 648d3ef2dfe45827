#pragma once

#include <span>

namespace mantissa {

double meanOf(std::span<const double> values);
/// The standard deviation of a sample. 0 for one value.
double spreadOf(std::span<const double> values);

/// The t that Student's distribution stays within, on both sides, with that probability.
double studentLimit(double probability, int degreesOfFreedom);

/// Between the means of two samples.
struct Gap {
    double size;
    double low, high;  // Student's 95% interval.
    double spread;     // Pooled, within the samples.

    /// Whether it is beyond both chance and the spread.
    bool isReal() const { return (low > 0 || high < 0) && (size > spread || size < -spread); }
};

/// Each has at least two values.
Gap gapBetween(std::span<const double> sample, std::span<const double> baseline);

}  // namespace mantissa
