#pragma once

#include "engine/runs/downsampled_curve.h"

namespace mantissa {

/// The moving average of a curve that grows. A value that is not finite stays as it is, and is left out of the
/// averages.
class SmoothedCurve {
public:
    /// Returns the window that suits a curve of this length. It is a power of two, so it seldom changes.
    static size_t windowFor(size_t points);

    /// Catches up with `raw`, and returns for each of its points the mean of the `window` values that end there.
    const CurvePyramid& update(const CurvePyramid& raw, size_t window);

private:
    double meanWith(double value);

    size_t window_ = 0;
    CurvePyramid means_;
    // A running sum would keep the rounding error of a huge spike. So the window is a tail of the last full block of
    // values, and the block that is being filled.
    std::vector<double> block_, tailSums_;
    double blockSum_ = 0;
};

}  // namespace mantissa
