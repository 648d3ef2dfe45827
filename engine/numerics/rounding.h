#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "engine/numerics/format.h"
#include "engine/support/host_device.h"

namespace mantissa {

enum class RoundingMode {
    /// Ties go to even.
    Nearest,
    /// Rounds away from zero with a probability equal to the value's fractional position between its two neighbours.
    Stochastic,
    TowardZero,
};

struct RoundingRule {
    RoundingMode mode = RoundingMode::Nearest;
    /// Whether a finite value past the range is clamped to the largest value. Otherwise it becomes infinity, or NaN in
    /// a format with no infinity.
    bool saturates = false;
    /// Whether a result that would be subnormal becomes zero.
    bool flushes = false;

    /// Returns IEEE 754's rule for a mode. Under it, rounding towards zero never overflows.
    static constexpr RoundingRule standard(RoundingMode mode) { return {mode, mode == RoundingMode::TowardZero}; }

    auto operator<=>(const RoundingRule&) const = default;
};

/// Rounds `value` to `format`. This is the definition that all faster code must match. `noise` is 32 random bits, which
/// only stochastic rounding reads.
double roundTo(double value, Format format, const RoundingRule& rule = {}, uint32_t noise = 0);

/// Turns random bits into a uniform number in [0, 1). Stochastic rounding goes away from zero when this is below the
/// value's fractional position between its neighbours.
MANTISSA_PORTABLE inline float uniformFromBits(uint32_t noise) {
    return static_cast<float>(static_cast<int32_t>(noise >> 8U)) * 0x1p-24F;
}

/// A branch-free roundTo() for floats, so that loops over it vectorise. The format must fit in float32. The caller
/// chooses the method that matches the rule's mode.
class FloatRounder {
public:
    explicit FloatRounder(Format format, const RoundingRule& rule = {});

    MANTISSA_PORTABLE float nearest(float value) const {
        const uint32_t bits = magnitudeOf(value);
        // Adding the shift pushes the bits below the smallest subnormal off the end of the float.
        const float subnormal = (std::bit_cast<float>(bits) + subnormalShift_) - subnormalShift_;
        const uint32_t odd = ((bits >> droppedBits_) | alwaysOdd_) & canTie_;
        return finish(value, (bits + belowHalf_ + odd) & keptMask_, subnormal);
    }

    MANTISSA_PORTABLE float stochastic(float value, uint32_t noise) const {
        return roundAwayAbove(value, uniformFromBits(noise));
    }
    MANTISSA_PORTABLE float towardZero(float value) const { return roundAwayAbove(value, 1); }

    /// Whether mantissaOnly() may replace nearest(), as it may for bfloat16 and tf32.
    static bool canRoundMantissaOnly(Format format) {
        return format.exponentBits == kFloat32.exponentBits && format.mantissaBits > 0 && format != kFloat32;
    }

    /// A faster nearest(), for the default rule. A carry out of the mantissa raises the exponent, which is the right
    /// result.
    MANTISSA_PORTABLE float mantissaOnly(float value) const {
        const auto bits = std::bit_cast<uint32_t>(value);
        const auto rounded = std::bit_cast<float>((bits + belowHalf_ + ((bits >> droppedBits_) & 1U)) & keptMask_);
        return value != value ? std::bit_cast<float>(kQuietNan) : rounded;
    }

private:
    static constexpr uint32_t kSign = 0x8000'0000;
    static constexpr int32_t kInfinity = 0x7F80'0000;
    static constexpr int32_t kQuietNan = 0x7FC0'0000;

    MANTISSA_PORTABLE static uint32_t magnitudeOf(float value) { return std::bit_cast<uint32_t>(value) & ~kSign; }

    /// Rounds away from zero if the value's fractional position between its neighbours exceeds `threshold`, and
    /// otherwise towards zero.
    MANTISSA_PORTABLE float roundAwayAbove(float value, float threshold) const {
        const uint32_t bits = magnitudeOf(value);
        const float fraction = static_cast<float>(static_cast<int32_t>(bits & ~keptMask_)) * ulpsPerBit_;
        const uint32_t normal = (bits & keptMask_) + (static_cast<uint32_t>(threshold < fraction) << droppedBits_);

        const float ulps =
            std::bit_cast<float>(std::min(static_cast<int32_t>(bits), evenlySpacedBelow_)) * ulpsPerUnit_;
        const auto whole = static_cast<int32_t>(ulps);
        const auto further = static_cast<int32_t>(threshold < ulps - static_cast<float>(whole));
        return finish(value, normal, static_cast<float>(whole + further) * smallestSubnormal_);
    }

    /// Selects the normal or the subnormal result, and then handles flushing, overflow, NaN and the sign.
    MANTISSA_PORTABLE float finish(float value, uint32_t normal, float subnormal) const {
        const auto given = static_cast<int32_t>(magnitudeOf(value));
        // This selects with a mask, since the compiler would otherwise move the work on each candidate into a branch.
        const int32_t small = (given - evenlySpacedBelow_) >> 31;
        int32_t rounded = (std::bit_cast<int32_t>(subnormal) & small) | (static_cast<int32_t>(normal) & ~small);
        rounded = rounded < flushedBelow_ ? 0 : rounded;
        rounded = rounded > largest_ ? overflow_ : rounded;
        rounded = given >= firstNan_ ? kQuietNan : (given == kInfinity ? kInfinity : rounded);
        return std::bit_cast<float>(static_cast<uint32_t>(rounded) | (std::bit_cast<uint32_t>(value) & kSign));
    }

    uint32_t droppedBits_;
    uint32_t keptMask_;
    uint32_t belowHalf_;
    uint32_t canTie_;
    uint32_t alwaysOdd_;  // With no stored bits, the last bit is the leading one.
    float ulpsPerBit_;

    // These are set only if the format's subnormals are not simply float32's with fewer bits.
    int32_t evenlySpacedBelow_ = 0;
    float subnormalShift_ = 0;
    float smallestSubnormal_ = 0;
    float ulpsPerUnit_ = 0;

    int32_t flushedBelow_;
    int32_t largest_;
    int32_t overflow_;
    int32_t firstNan_;
};

MANTISSA_PORTABLE inline float widenBfloat16(uint16_t bits) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U);
}

/// `value` must be a bfloat16 value already.
MANTISSA_PORTABLE inline uint16_t packBfloat16(float value) {
    return static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16U);
}

/// Scaling by 2^112 moves float16's exponents to float32's, subnormals included.
MANTISSA_PORTABLE inline float widenFloat16(uint16_t bits) {
    const uint32_t sign = (bits & 0x8000U) << 16U, magnitude = (bits & 0x7FFFU) << 13U;
    const auto finite = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
    return std::bit_cast<float>(sign | (magnitude >= 0x0F80'0000U ? magnitude | 0x7F80'0000U : finite));
}

/// `value` must be a float16 value already.
MANTISSA_PORTABLE inline uint16_t packFloat16(float value) {
    const auto bits = std::bit_cast<uint32_t>(value * 0x1p-112F);
    const uint32_t magnitude = value != value ? 0x7E00U : (bits >> 13U) & 0x7FFFU;
    return static_cast<uint16_t>(((bits >> 16U) & 0x8000U) | magnitude);
}

}  // namespace mantissa
