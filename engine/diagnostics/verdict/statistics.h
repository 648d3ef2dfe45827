#pragma once

#include <span>

namespace mantissa {

double meanOf(std::span<const double> values);
/// Returns the sample standard deviation, with Bessel's correction, or 0 for one value.
double standardDeviationOf(std::span<const double> values);

/// Returns the deviation of the values from a straight line, or from their mean if there are fewer than three.
double deviationFromLine(std::span<const double> values);

struct Estimate {
    double value = 0, standardError = 0;
};

/// Estimates where a noisy series ends: at its mean, unless it has a clear trend. The noise is at least `deviation`.
/// Of fewer than three values, only the last counts. The end is `overhang` spacings after the last value.
Estimate estimateEndOf(std::span<const double> series, double deviation = 0, double overhang = 0);

/// Returns the two-sided critical value of Student's t distribution: the t for which P(|T| < t) is `probability`.
double studentTCriticalValue(double probability, int degreesOfFreedom);

/// An estimate with its 95% confidence interval.
struct Interval {
    double estimate = 0, low = 0, high = 0;
    double standardError = 0;

    static Interval around(double estimate, double standardError, int degreesOfFreedom);
};

/// Returns Student's interval for the mean of at least two values, such as the differences within pairs.
Interval intervalOfMean(std::span<const double> values);

}  // namespace mantissa
