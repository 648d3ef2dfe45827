#pragma once

// The arithmetic of quantization, in float32 on every back end. It has no branches on data, so loops over it vectorise.

#include <cmath>
#include <limits>

#include "engine/numerics/quantization.h"
#include "engine/numerics/random.h"
#include "engine/support/host_device.h"

namespace mantissa::math {

inline constexpr int32_t kFloatExponentMask = 0x7F80'0000;

/// Returns the bits of |x|, which compare as the magnitudes do, or 0 if x is not finite.
MANTISSA_INLINE int32_t finiteMagnitudeBits(float x) {
    const auto bits = std::bit_cast<int32_t>(std::abs(x));
    return bits & ((bits - kFloatExponentMask) >> 31);  // GCC makes much slower code of a comparison.
}

MANTISSA_INLINE float atMost(float value, float limit) {
    return value < limit ? value : limit;
}
MANTISSA_INLINE float atLeast(float value, float limit) {
    return value > limit ? value : limit;
}

// The noise of stochastic rounding is a hash of a counter that goes up by a fixed step from one element to the next.
// That takes a third of the instructions of RandomKey::bits32().
inline constexpr uint32_t kRoundingCounterStep = 0x9E37'79B1;

MANTISSA_INLINE uint32_t roundingCounter(RandomKey key, uint32_t element) {
    return element * kRoundingCounterStep + static_cast<uint32_t>(key.bits64());
}
MANTISSA_INLINE int32_t noiseOfCounter(RandomKey key, uint32_t counter) {
    return static_cast<int32_t>(
        ((counter ^ (counter >> 15U) ^ static_cast<uint32_t>(key.bits64() >> 32U)) * 0x85EB'CA6BU) >> 16U);
}
/// Returns 16 random bits.
MANTISSA_INLINE int32_t roundingNoise(RandomKey key, uint32_t element) {
    return noiseOfCounter(key, roundingCounter(key, element));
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

    /// Adds `fraction` / 65,536 of a step, and rounds down.
    MANTISSA_INLINE float downAfterAdding(float magnitude, int32_t fraction) const {
        constexpr uint32_t kFractionBits = 16, kInvertsStep = 0x7F00'0000U + (kFractionBits << kFloat32.mantissaBits);
        const float clamped = atMost(magnitude, largest_);
        const int32_t step = stepBitsAt(clamped);
        const auto fixedPoint =
            static_cast<int32_t>(clamped * std::bit_cast<float>(kInvertsStep - static_cast<uint32_t>(step)));
        return static_cast<float>((fixedPoint + fraction) >> kFractionBits) * std::bit_cast<float>(step);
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
        tensorEncode_ = dividesByScale() ? float32Encode(amax) : atMost(top / amaxToFit(amax), kLargestEncode);
        tensorScale_ = settings_.followsTorchao && !dividesByScale()
                           ? atLeast(amaxToFit(amax) / top, 1 / kLargestEncode)
                           : 1 / tensorEncode_;
    }
    MANTISSA_PORTABLE float tensorScale() const { return tensorScale_; }
    MANTISSA_PORTABLE bool dividesByScale() const { return settings_.scaleFormat == ScaleFormat::Float32; }

    /// Calls use(stored, scale) with two functions: from an amax to its scale as that is stored, and from there to the
    /// Scale. The choice is made here, outside any loop.
    template <class Use>
    MANTISSA_INLINE auto withScaleFunctions(const Use& use) const {
        const Quantizer& self = *this;
        if (dividesByScale()) {
            return use([self](float amax) { return self.float32Encode(amax); },
                       [self](float encode) { return Scale{encode, self.omitsTensorScale_ ? 1 : encode}; });
        }
        if (settings_.scaleFormat == ScaleFormat::E8m0)
            return use([self](float amax) { return self.powerOfTwo(amax); },
                       [](float scale) { return Scale{1 / scale, scale}; });
        const auto fromE4m3 = [self](float stored) { return self.e4m3Scale(stored); };
        if (settings_.scaleRounding == ScaleRounding::Up)
            return use([self](float amax) { return self.blockScales_.up(self.exactE4m3(amax)); }, fromE4m3);
        if (settings_.followsTorchao) return use([self](float amax) { return self.torchaoE4m3(amax); }, fromE4m3);
        return use([self](float amax) { return self.blockScales_.nearest(self.exactE4m3(amax)); }, fromE4m3);
    }
    MANTISSA_PORTABLE Scale scale(float amax) const {
        return withScaleFunctions([amax](const auto& stored, const auto& scaleOf) { return scaleOf(stored(amax)); });
    }

    /// Returns the element that x is stored as. Only stochastic rounding reads `noise`, which is from roundingNoise().
    template <RoundingMode Mode>
    MANTISSA_INLINE float element(float x, float encode, int32_t noise) const {
        const int32_t fraction = Mode == RoundingMode::Stochastic ? noise : 0;
        const float magnitude = std::abs(x) * encode;
        return std::copysign(Mode == RoundingMode::Nearest ? elements_.nearest(magnitude)
                                                           : elements_.downAfterAdding(magnitude, fraction),
                             x);
    }
    MANTISSA_INLINE float element(float x, float encode, int32_t noise) const {
        if (settings_.rounding == RoundingMode::Nearest) return element<RoundingMode::Nearest>(x, encode, noise);
        return settings_.rounding == RoundingMode::Stochastic ? element<RoundingMode::Stochastic>(x, encode, noise)
                                                              : element<RoundingMode::TowardZero>(x, encode, noise);
    }

    /// Returns the value that the element of x stands for.
    MANTISSA_INLINE static float dequantized(float x, float element, float decode, bool divides) {
        const float value = divides ? element / decode : element * decode;
        return std::abs(x) < std::numeric_limits<float>::infinity() ? value : x;
    }
    MANTISSA_INLINE float quantized(float x, Scale scale, int32_t noise) const {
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

    MANTISSA_INLINE float float32Encode(float amax) const {
        return atMost(elements_.largest() / atLeast(amaxToFit(amax), leastAmax()), kLargestEncode);
    }

    MANTISSA_INLINE float powerOfTwo(float amax) const {
        const bool isOcp = settings_.scaleRounding == ScaleRounding::Ocp;
        const int32_t carry = isOcp ? 0 : settings_.scaleRounding == ScaleRounding::Up ? 0x7F'FFFF : 0x40'0000;
        const float exact = atLeast(amaxToFit(amax), leastAmax()) / (isOcp ? 1 : elements_.largest());
        const auto power = std::bit_cast<float>((std::bit_cast<int32_t>(exact) + carry) & kFloatExponentMask);
        return atLeast(power * (isOcp ? inverseMaxPower_ : 1), 0x1p-127F);
    }

    MANTISSA_INLINE float exactE4m3(float amax) const {
        return amaxToFit(amax) * (tensorEncode_ * (1 / elements_.largest()));
    }
    /// This is the order of torchao's steps. Its least scale suits zeros too.
    MANTISSA_INLINE float torchaoE4m3(float amax) const {
        return blockScales_.nearest(atLeast(amax * settings_.amaxFactor / elements_.largest() / tensorScale_, 0x1p-6F));
    }
    MANTISSA_INLINE Scale e4m3Scale(float stored) const {
        const float encode = (settings_.followsTorchao ? 1 / tensorScale_ : 1) /
                             (stored * (settings_.followsTorchao ? 1 : tensorScale_));
        return {atMost(encode, kLargestFloat), stored * (omitsTensorScale_ ? 1 : tensorScale_)};
    }

    Quantization settings_;
    SaturatingRounder elements_, blockScales_;
    float inverseMaxPower_;
    bool omitsTensorScale_;
    float tensorScale_ = 1, tensorEncode_ = 1;
};

}  // namespace mantissa::math
