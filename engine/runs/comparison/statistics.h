#pragma once

#include <span>

namespace mantissa {

double meanOf(std::span<const double> values);
/// Returns the sample standard deviation, with Bessel's correction, or 0 for one value.
double standardDeviationOf(std::span<const double> values);

/// Returns the two-sided critical value of Student's t distribution: the t for which P(|T| < t) is `probability`.
double studentTCriticalValue(double probability, int degreesOfFreedom);

/// The difference between the means of two samples.
struct Gap {
    double size;
    double low, high;  // The 95% confidence interval of `size`.
    double spread;     // The pooled standard deviation.

    /// Whether the interval excludes zero, and the difference is also larger than the spread.
    bool isSignificant() const { return (low > 0 || high < 0) && (size > spread || size < -spread); }
};

/// Compares the means by Student's two-sample t-test, with equal variances. Each sample needs at least two values.
Gap gapBetween(std::span<const double> sample, std::span<const double> baseline);

}  // namespace mantissa
