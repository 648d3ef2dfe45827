#pragma once

#include <limits>
#include <span>

#include "engine/diagnostics/preview/picture.h"

namespace mantissa {

/// Statistics of the error of some values against their float32 counterparts. Only pairs that are both finite count
/// towards the errors.
struct Differences {
    double largest = 0;
    double squares = 0;
    int64_t compared = 0;
    int64_t notFinite = 0;  // Pairs in which either value is not finite.
    /// The range of the finite float32 values.
    float lowest = std::numeric_limits<float>::infinity(), highest = -std::numeric_limits<float>::infinity();

    static Differences between(const Picture& exact, const Picture& own);
    void operator+=(const Differences& other);
    /// The peak signal-to-noise ratio in decibels, for a signal that spans `peak`. Infinite if nothing differs.
    double psnr(double peak) const;
};

/// How many distinct finite values the images hold. +0 and -0 count as one.
int64_t countLevels(std::span<const Picture* const> pictures);

}  // namespace mantissa
