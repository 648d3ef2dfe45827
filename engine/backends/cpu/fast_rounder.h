#pragma once

#include "engine/numerics/rounding.h"

namespace mantissa::cpu {

/// FloatRounder::nearest() in half the instructions, for a format of narrower range than float32. It uses the
/// magic-number trick: adding and then subtracting a large power of two rounds away the bits that the format lacks.
class FastRounder {
public:
    static bool supports(Format format) {
        return format.exponentBits < kFloat32.exponentBits && format.mantissaBits < kFloat32.mantissaBits;
    }

    FastRounder() = default;
    explicit FastRounder(Format format)
        : minExponentBits_(bitsOf(format.smallestNormal())),
          maxExponentBits_(bitsOf(exactPowerOfTwo(format.maxExponent() + 1))),
          exponentShift_((kFloat32.mantissaBits - format.mantissaBits) << kFloat32.mantissaBits),
          largest_(static_cast<float>(format.largest())),
          overflow_(static_cast<float>(roundTo(4 * format.largest(), format))) {}

    /// Rounds under the default RoundingRule. The format must have an infinity or a NaN to overflow to.
    float nearest(float value) const {
        const float magnitude = roundedMagnitude(value);
        return std::copysign(magnitude > largest_ ? overflow_ : magnitude, value);
    }

private:
    static int32_t bitsOf(double value) { return std::bit_cast<int32_t>(static_cast<float>(value)); }

    float roundedMagnitude(float value) const {
        const int32_t power = std::bit_cast<int32_t>(value) & 0x7F80'0000;
        const auto magic =
            std::bit_cast<float>(std::min(std::max(power, minExponentBits_), maxExponentBits_) + exponentShift_);
        return (std::abs(value) + magic) - magic;
    }

    int32_t minExponentBits_ = 0, maxExponentBits_ = 0, exponentShift_ = 0;
    float largest_ = 0, overflow_ = 0;
};

}  // namespace mantissa::cpu
