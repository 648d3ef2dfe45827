#pragma once

// The arithmetic of quantization, in float32 on every back end. It has no branches on data, so loops over it vectorise.

#include <cmath>
#include <limits>

#include "engine/numerics/quantization.h"
#include "engine/support/host_device.h"

namespace mantissa::math {

inline constexpr int32_t kFloatExponentMask = 0x7F80'0000;

/// Returns the bits of |x|, which compare as the magnitudes do, or 0 if x is not finite.
MANTISSA_INLINE int32_t finiteMagnitudeBits(float x) {
    const auto bits = std::bit_cast<int32_t>(std::abs(x));
    return bits < kFloatExponentMask ? bits : 0;
}

MANTISSA_INLINE float atMost(float value, float limit) {
    return value < limit ? value : limit;
}
MANTISSA_INLINE float atLeast(float value, float limit) {
    return value < limit ? limit : value;
}

/// Rounds magnitudes to a format with less range than float32. Those past its range, and NaN, become its largest value.
class SaturatingRounder {
public:
    explicit SaturatingRounder(Format format)
        : smallestNormalBits_(std::bit_cast<int32_t>(static_cast<float>(format.smallestNormal()))),
          mantissaShift_(format.mantissaBits << kFloat32.mantissaBits),
          largest_(static_cast<float>(format.largest())) {}

    MANTISSA_PORTABLE float largest() const { return largest_; }

    /// Adding and then subtracting 2^23 steps rounds away what is less than a step, with ties to even.
    MANTISSA_INLINE float nearest(float magnitude) const {
        const float clamped = atMost(magnitude, largest_);
        const auto shift = std::bit_cast<float>(stepBitsAt(clamped) + (kFloat32.mantissaBits << kFloat32.mantissaBits));
        return (clamped + shift) - shift;
    }

    /// Adds `fraction` of a step, which is below 1, and rounds down.
    MANTISSA_INLINE float downAfterAdding(float magnitude, float fraction) const {
        constexpr int32_t kTwiceBitsOfOne = 0x7F00'0000;
        const float clamped = atMost(magnitude, largest_);
        const int32_t step = stepBitsAt(clamped);
        const auto steps = static_cast<int32_t>(clamped * std::bit_cast<float>(kTwiceBitsOfOne - step) + fraction);
        return atMost(static_cast<float>(steps) * std::bit_cast<float>(step), largest_);
    }

    MANTISSA_INLINE float up(float magnitude) const {
        const float down = downAfterAdding(magnitude, 0);
        return atMost(down + (down < magnitude ? std::bit_cast<float>(stepBitsAt(down)) : 0), largest_);
    }

private:
    /// Returns the bits of the gap between the format's values there.
    MANTISSA_INLINE int32_t stepBitsAt(float magnitude) const {
        const int32_t power = std::bit_cast<int32_t>(magnitude) & kFloatExponentMask;
        return (power < smallestNormalBits_ ? smallestNormalBits_ : power) - mantissaShift_;
    }

    int32_t smallestNormalBits_, mantissaShift_;
    float largest_;
};

/// A value times `encode` is rounded to an element. The element times `decode` is the value again, except that a
/// float32 scale divides, as torchao does.
struct Scale {
    float encode, decode;
};

/// Computes the scales of a Quantization, and quantizes with them. A value that is not finite affects no scale and
/// passes through unchanged, so an overflow is still detected and does not spoil its neighbours.
class Quantizer {
public:
    /// With `omitsTensorScale`, results are to be multiplied by tensorScale(). The quantization must then have one.
    explicit Quantizer(const Quantization& quantization, bool omitsTensorScale = false)
        : settings_(quantization),
          elements_(quantization.element),
          blockScales_(kFloat8E4m3),
          inverseMaxPower_(std::ldexp(1.0F, -quantization.element.maxExponent())),
          omitsTensorScale_(omitsTensorScale) {}

    /// Call this first if the quantization usesTensorAmax().
    MANTISSA_PORTABLE void setTensorAmax(float amax) {
        const float top = elements_.largest() * (dividesByScale() ? 1 : blockScales_.largest());
        tensorEncode_ = dividesByScale() ? float32Scale(amax).encode : atMost(top / amaxToFit(amax), kLargestEncode);
        tensorScale_ = settings_.followsTorchao && !dividesByScale()
                           ? atLeast(amaxToFit(amax) / top, 1 / kLargestEncode)
                           : 1 / tensorEncode_;
    }
    MANTISSA_PORTABLE float tensorScale() const { return tensorScale_; }
    MANTISSA_PORTABLE bool dividesByScale() const { return settings_.scaleFormat == ScaleFormat::Float32; }

    /// Calls `use` with the function from an amax to its Scale. The choice is made here, outside any loop.
    template <class Use>
    MANTISSA_INLINE auto withScaleFunction(const Use& use) const {
        const Quantizer& self = *this;
        if (dividesByScale()) return use([self](float amax) { return self.float32Scale(amax); });
        if (settings_.scaleFormat == ScaleFormat::E8m0)
            return use([self](float amax) { return self.powerOfTwoScale(amax); });
        if (settings_.followsTorchao) return use([self](float amax) { return self.torchaoE4m3Scale(amax); });
        return use([self](float amax) { return self.transformerEngineE4m3Scale(amax); });
    }
    MANTISSA_PORTABLE Scale scale(float amax) const {
        return withScaleFunction([amax](const auto& scaleOf) { return scaleOf(amax); });
    }

    /// Returns the element that x is stored as. Only stochastic rounding reads the 32 random bits of `noise`.
    template <RoundingMode Mode>
    MANTISSA_INLINE float element(float x, float encode, uint32_t noise) const {
        // With 16 bits, the sum with a whole number of steps is exact. The last is the middle of their interval.
        const float fraction = Mode == RoundingMode::Stochastic
                                   ? static_cast<float>(static_cast<int32_t>((noise >> 15U) | 1U)) * 0x1p-17F
                                   : 0;
        const float magnitude = std::abs(x) * encode;
        return std::copysign(Mode == RoundingMode::Nearest ? elements_.nearest(magnitude)
                                                           : elements_.downAfterAdding(magnitude, fraction),
                             x);
    }
    MANTISSA_INLINE float element(float x, float encode, uint32_t noise) const {
        if (settings_.rounding == RoundingMode::Nearest) return element<RoundingMode::Nearest>(x, encode, noise);
        return settings_.rounding == RoundingMode::Stochastic ? element<RoundingMode::Stochastic>(x, encode, noise)
                                                              : element<RoundingMode::TowardZero>(x, encode, noise);
    }

    /// Returns the value that the element of x stands for.
    MANTISSA_INLINE static float dequantized(float x, float element, float decode, bool divides) {
        const float value = divides ? element / decode : element * decode;
        return std::abs(x) < std::numeric_limits<float>::infinity() ? value : x;
    }
    MANTISSA_INLINE float quantized(float x, Scale scale, uint32_t noise) const {
        return dequantized(x, element(x, scale.encode, noise), scale.decode, dividesByScale());
    }

    /// Whether x is past the largest element, by more than the rounding of its scale in float32 can explain.
    bool saturates(float x, Scale scale) const {
        return std::abs(x) * scale.encode > elements_.largest() * (1 + 0x1p-20F);
    }

private:
    using ScaleFormat = Quantization::ScaleFormat;
    using ScaleRounding = Quantization::ScaleRounding;

    static constexpr float kLargestFloat = std::numeric_limits<float>::max(), kLargestEncode = 0x1p126F;

    /// Returns the magnitude to map to the largest element. Zeros, and a delayed amax at the first step, get the
    /// scale 1.
    MANTISSA_INLINE float amaxToFit(float amax) const {
        return amax > 0 ? atMost(amax * settings_.amaxFactor, kLargestFloat) : elements_.largest();
    }
    MANTISSA_INLINE float leastAmax() const { return settings_.followsTorchao ? 1e-12F : 0; }

    MANTISSA_INLINE Scale float32Scale(float amax) const {
        const float encode = atMost(elements_.largest() / atLeast(amaxToFit(amax), leastAmax()), kLargestEncode);
        return {encode, omitsTensorScale_ ? 1 : encode};
    }

    MANTISSA_INLINE Scale powerOfTwoScale(float amax) const {
        const bool isOcp = settings_.scaleRounding == ScaleRounding::Ocp;
        const int32_t carry = isOcp ? 0 : settings_.scaleRounding == ScaleRounding::Up ? 0x7F'FFFF : 0x40'0000;
        const float exact = atLeast(amaxToFit(amax), leastAmax()) / (isOcp ? 1 : elements_.largest());
        const auto power = std::bit_cast<float>((std::bit_cast<int32_t>(exact) + carry) & kFloatExponentMask);
        const float scale = atLeast(power * (isOcp ? inverseMaxPower_ : 1), 0x1p-127F);
        return {1 / scale, scale};
    }

    MANTISSA_INLINE float roundedToE4m3(float scale) const {
        const float up = blockScales_.up(scale), nearest = blockScales_.nearest(scale);
        return settings_.scaleRounding == ScaleRounding::Up ? up : nearest;
    }

    MANTISSA_INLINE Scale torchaoE4m3Scale(float amax) const {
        const float stored = roundedToE4m3(atLeast(amaxToFit(amax) / elements_.largest() / tensorScale_, 0x1p-6F));
        return {atMost(1 / tensorScale_ / stored, kLargestFloat), stored * (omitsTensorScale_ ? 1 : tensorScale_)};
    }

    MANTISSA_INLINE Scale transformerEngineE4m3Scale(float amax) const {
        const float stored = roundedToE4m3(amaxToFit(amax) * (tensorEncode_ * (1 / elements_.largest())));
        return {atMost(1 / (stored * tensorScale_), kLargestFloat), stored * (omitsTensorScale_ ? 1 : tensorScale_)};
    }

    Quantization settings_;
    SaturatingRounder elements_, blockScales_;
    float inverseMaxPower_;
    bool omitsTensorScale_;
    float tensorScale_ = 1, tensorEncode_ = 1;
};

}  // namespace mantissa::math
