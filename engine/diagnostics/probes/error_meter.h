#pragma once

#include <cstdint>

#include "engine/ops/array.h"

namespace mantissa {

/// Measures how far some values are from the same values in float32.
class ErrorMeter {
public:
    /// Adds every `stride`th element of a tensor, each weighted by the number that it stands for.
    void add(const Array& own, const Array& baseline, int64_t stride = 1);
    /// Adds the spread of the same elements of the baseline, whose last axis has `width` elements. The spread is their
    /// deviation from a shared offset: that of the tensor, of each feature or of each row, whichever leaves the least.
    void addSpread(const Array& baseline, int64_t width, int64_t stride = 1);

    /// Returns ‖own − baseline‖ / ‖baseline‖.
    double error() const;
    double cosine() const;
    /// Returns the error relative to the spread. Unlike error(), it is large where an offset drowns the differences.
    double errorOverSpread() const;
    /// These return the baseline's root mean square, and that of its spread.
    double magnitude() const;
    double spread() const;

private:
    double errorSquares_ = 0, ownSquares_ = 0, baselineSquares_ = 0, dot_ = 0, spreadSquares_ = 0, count_ = 0;
};

}  // namespace mantissa
