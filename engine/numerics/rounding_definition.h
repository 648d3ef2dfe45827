#pragma once

#include <cmath>
#include <limits>

#include "engine/numerics/rounding.h"

namespace mantissa::definition {

/// Rounds a magnitude, measured in units in the last place, to an integer.
MANTISSA_PORTABLE inline double roundToInteger(double ulps, RoundingMode mode, uint32_t noise) {
    if (mode == RoundingMode::Nearest) return std::nearbyint(ulps);
    const double below = std::floor(ulps);
    return mode == RoundingMode::Stochastic && uniformFromBits(noise) < ulps - below ? below + 1 : below;
}

/// Returns what an infinity is converted to: NaN in a format such as float8_e4m3fn, and otherwise infinity.
MANTISSA_PORTABLE inline double convertedInfinity(Format format) {
    return format.top == Format::Top::NumbersAndNan ? std::numeric_limits<double>::quiet_NaN()
                                                    : std::numeric_limits<double>::infinity();
}

/// Returns what a finite magnitude past the format's range is converted to.
MANTISSA_PORTABLE inline double convertedOverflow(Format format, const RoundingRule& rule) {
    return rule.saturates || format.top == Format::Top::Numbers ? format.largest() : convertedInfinity(format);
}

/// The implementation of roundTo(). It is inline so that GPU kernels can compile it too.
MANTISSA_PORTABLE inline double rounded(double value, Format format, const RoundingRule& rule, uint32_t noise) {
    if (value == 0) return value;
    if (format.bits() == 64) return rule.flushes && std::abs(value) < format.smallestNormal() ? value * 0 : value;
    if (std::isnan(value)) return std::numeric_limits<double>::quiet_NaN();
    if (std::isinf(value)) return std::copysign(convertedInfinity(format), value);
    const int exponent = static_cast<int>(std::bit_cast<uint64_t>(std::abs(value)) >> 52U) - 1023;
    const int spacing = std::clamp(exponent, format.minExponent(), format.maxExponent() + 1) - format.mantissaBits;
    double result =
        roundToInteger(std::abs(value) * exactPowerOfTwo(-spacing), rule.mode, noise) * exactPowerOfTwo(spacing);
    if (rule.flushes && result < format.smallestNormal()) result = 0;
    if (result > format.largest()) result = convertedOverflow(format, rule);
    return std::copysign(result, value);
}

}  // namespace mantissa::definition
