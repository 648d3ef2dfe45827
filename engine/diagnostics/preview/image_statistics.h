#pragma once

#include <limits>
#include <span>

#include "engine/diagnostics/preview/float_image.h"

namespace mantissa {

/// Statistics of the error of some values against their float32 counterparts. Only pairs that are both finite count
/// towards the errors.
struct ImageErrorStats {
    double largest = 0;     // The largest absolute error.
    double squares = 0;     // The sum of the squared errors.
    int64_t compared = 0;   // Pairs in which both values are finite.
    int64_t notFinite = 0;  // Pairs in which either value is not finite.
    /// The range of the finite float32 values.
    float lowest = std::numeric_limits<float>::infinity(), highest = -std::numeric_limits<float>::infinity();

    static ImageErrorStats between(const FloatImage& reference, const FloatImage& variant);
    void operator+=(const ImageErrorStats& other);
    /// Returns the peak signal-to-noise ratio in decibels for a signal that spans `peak`, or infinity if none differ.
    double psnr(double peak) const;
};

/// Counts the distinct finite values that the images hold. +0 and -0 count as one.
int64_t countLevels(std::span<const FloatImage* const> images);

}  // namespace mantissa
