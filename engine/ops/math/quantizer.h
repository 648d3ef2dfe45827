#pragma once

#include <cmath>
#include <limits>

#include "engine/numerics/operand_format.h"
#include "engine/numerics/rounding.h"
#include "engine/support/host_device.h"

namespace mantissa::math {

/// Computes the scales of a Quantization and quantizes with them, in float32 arithmetic on every back end. A non-finite
/// value does not affect any scale and passes through unchanged, so an overflow is still detected and does not spoil
/// its neighbours.
class Quantizer {
public:
    /// `tensorPeak` is the tensor's largest finite magnitude. Only the scalings that needsTensorAmax() names read it.
    Quantizer(const Quantization& quantization, float tensorPeak)
        : scaling_(quantization.scaling),
          elements_(quantization.element, {.saturates = true}),
          blockScales_(kFloat8E4m3, {.saturates = true}),
          largest_(static_cast<float>(quantization.element.largest())),
          inverseMaxPower_(std::ldexp(1.0F, -quantization.element.maxExponent())) {
        setTensorAmax(tensorPeak);
    }

    MANTISSA_PORTABLE void setTensorAmax(float peak) {
        if (scaling_ == Scaling::Tensor) tensorScale_ = atLeastNormal(peak / largest_);
        if (scaling_ == Scaling::Float8Blocks) tensorScale_ = atLeastNormal(peak / (largest_ * kLargestBlockScale));
    }

    MANTISSA_PORTABLE float tensorScale() const { return tensorScale_; }

    static bool needsTensorAmax(const Quantization& quantization) {
        return quantization.scaling == Scaling::Tensor || quantization.scaling == Scaling::Float8Blocks;
    }

    /// Returns the bits of |x|, which compare as the magnitudes do, or 0 if x is not finite.
    MANTISSA_PORTABLE static int32_t finiteMagnitudeBits(float x) {
        const auto bits = std::bit_cast<int32_t>(std::abs(x));
        return bits < kExponentMask ? bits : 0;
    }

    /// Returns the scale of a block whose largest finite magnitude is `blockPeak`.
    MANTISSA_PORTABLE float scale(float blockPeak) const {
        if (scaling_ == Scaling::PowerOfTwoBlocks) return powerOfTwoScale(blockPeak);
        return scaling_ == Scaling::Float8Blocks ? float8Scale(blockPeak) : tensorScale_;
    }

    MANTISSA_PORTABLE float powerOfTwoScale(float blockPeak) const {
        const float leadingPower = std::bit_cast<float>(std::bit_cast<int32_t>(oneIfZero(blockPeak)) & kExponentMask);
        return atLeast(leadingPower * inverseMaxPower_, kSmallestPower);
    }

    MANTISSA_PORTABLE float float8Scale(float blockPeak) const {
        const float stored = blockScales_.nearest(oneIfZero(blockPeak) / largest_ / tensorScale_);
        return atLeastNormal(atLeast(stored, kSmallestBlockScale) * tensorScale_);
    }

    /// Quantizes and dequantizes x.
    MANTISSA_PORTABLE float quantized(float x, float scale) const {
        const float stored = elements_.nearest(x / scale) * scale;
        return std::abs(x) < std::numeric_limits<float>::infinity() ? stored : x;
    }

private:
    using Scaling = Quantization::Scaling;

    static constexpr int32_t kExponentMask = 0x7F80'0000;
    static constexpr float kSmallestPower = 0x1p-127F;
    static constexpr float kSmallestBlockScale = 0x1p-9F;
    static constexpr float kLargestBlockScale = 448;

    MANTISSA_PORTABLE static float atLeast(float value, float floor) { return value < floor ? floor : value; }
    /// Any scale suits a block of zeros, and a tiny one is slow to divide by.
    MANTISSA_PORTABLE static float oneIfZero(float blockPeak) { return blockPeak > 0 ? blockPeak : 1; }
    MANTISSA_PORTABLE static float atLeastNormal(float value) {
        return atLeast(value, std::numeric_limits<float>::min());
    }

    Scaling scaling_;
    FloatRounder elements_;
    FloatRounder blockScales_;
    float largest_;
    float inverseMaxPower_;
    float tensorScale_ = 1;
};

}  // namespace mantissa::math
