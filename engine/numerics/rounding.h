#pragma once

#include <bit>
#include <cstdint>

#include "engine/numerics/format.h"

namespace mantissa {

/// The nearest value of `format`, ties to even, with overflow to infinity. This defines rounding.
double roundTo(double value, Format format);

/// roundTo() for floats, free of branches so that loops over it vectorise. For formats with fewer than 23 mantissa
/// bits.
class FloatRounder {
public:
    explicit FloatRounder(Format format);

    float operator()(float value) const {
        const auto bits = std::bit_cast<uint32_t>(value);
        const auto magnitude = static_cast<int32_t>(bits & ~kSign);
        // Adding the shift pushes the bits below the smallest subnormal off the end of the float.
        const auto subnormal =
            std::bit_cast<int32_t>((std::bit_cast<float>(magnitude) + subnormalShift_) - subnormalShift_);
        int32_t rounded = magnitude < smallestNormal_ ? subnormal : static_cast<int32_t>(shortened(bits & ~kSign));
        rounded = rounded > largest_ ? kInfinity : rounded;
        rounded = magnitude > kInfinity ? kQuietNan : rounded;
        return std::bit_cast<float>(static_cast<uint32_t>(rounded) | (bits & kSign));
    }

    /// The same result in fewer instructions, for formats with float32's exponent.
    float mantissaOnly(float value) const {
        const auto rounded = std::bit_cast<float>(shortened(std::bit_cast<uint32_t>(value)));
        return value != value ? std::bit_cast<float>(kQuietNan) : rounded;
    }

private:
    static constexpr uint32_t kSign = 0x8000'0000;
    static constexpr int32_t kInfinity = 0x7F80'0000;
    static constexpr int32_t kQuietNan = 0x7FC0'0000;

    // A carry out of the mantissa raises the exponent, which is the right result.
    uint32_t shortened(uint32_t bits) const { return (bits + belowHalf_ + ((bits >> droppedBits_) & 1U)) & keptMask_; }

    uint32_t droppedBits_;
    uint32_t belowHalf_;
    uint32_t keptMask_;
    int32_t smallestNormal_;
    int32_t largest_;
    float subnormalShift_;
};

inline float widenBfloat16(uint16_t bits) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U);
}

/// `value` must be a bfloat16 value already.
inline uint16_t packBfloat16(float value) {
    return static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16U);
}

}  // namespace mantissa
