#pragma once

#include "engine/numerics/rounding.h"

namespace mantissa::cpu {

/// FloatRounder::nearest() in half the instructions, for a format of narrower range than float32. Adding a power of two
/// pushes the bits that the format lacks off the end of the float.
class QuickRounder {
public:
    static bool suits(Format format) {
        return format.exponentBits < kFloat32.exponentBits && format.mantissaBits < kFloat32.mantissaBits;
    }

    QuickRounder() = default;
    explicit QuickRounder(Format format)
        : lowest_(bitsOf(format.smallestNormal())),
          highest_(bitsOf(twoToThe(format.maxExponent() + 1))),
          lift_((kFloat32.mantissaBits - format.mantissaBits) << kFloat32.mantissaBits),
          largest_(static_cast<float>(format.largest())),
          overflow_(static_cast<float>(roundTo(4 * format.largest(), format))) {}

    /// Under the default rule, in a format that can show an overflow.
    float nearest(float value) const {
        const float magnitude = unlimited(value);
        return std::copysign(magnitude > largest_ ? overflow_ : magnitude, value);
    }

    /// For anything but NaN.
    float saturated(float value) const { return std::copysign(std::min(unlimited(value), largest_), value); }

private:
    static int32_t bitsOf(double value) { return std::bit_cast<int32_t>(static_cast<float>(value)); }

    float unlimited(float value) const {
        const int32_t power = std::bit_cast<int32_t>(value) & 0x7F80'0000;
        const auto shift = std::bit_cast<float>(std::min(std::max(power, lowest_), highest_) + lift_);
        return (std::abs(value) + shift) - shift;
    }

    int32_t lowest_ = 0, highest_ = 0, lift_ = 0;
    float largest_ = 0, overflow_ = 0;
};

}  // namespace mantissa::cpu
