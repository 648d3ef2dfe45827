#pragma once

// Rounding, and conversion to and from 16-bit storage. A GPU has instructions for the commonest cases.

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include "engine/backends/gpu/kernels/pack.h"
#include "engine/numerics/random.h"
#include "engine/numerics/rounding_definition.h"
#include "engine/ops/tensor.h"

namespace mantissa::gpu {

/// The widest format that a floating-point storage holds.
constexpr Format formatOf(Storage storage) {
    return storage == Storage::Float64   ? kFloat64
           : storage == Storage::Float32 ? kFloat32
           : storage == Storage::Float16 ? kFloat16
                                         : kBfloat16;
}

constexpr bool is16Bit(Storage storage) {
    return bytesPerElement(storage) == 2;
}

/// Returns the 16-bit value in the low or the high half of a word.
MANTISSA_INLINE float widenHalf(Storage storage, uint32_t word, bool isHigh = false) {
    const auto bits = static_cast<uint16_t>(isHigh ? word >> 16U : word);
    if (storage == Storage::Bfloat16) return std::bit_cast<float>(isHigh ? word & 0xFFFF'0000U : word << 16U);
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    return widenFloat16(bits);
#endif
}

/// Returns a word of two 16-bit values. A GPU rounds them to nearest, but on the host they must be rounded already.
MANTISSA_INLINE uint32_t packHalves(Storage storage, float low, float high = 0) {
#ifdef __CUDA_ARCH__
    const auto wordOf = [](auto pair) { return reinterpret_cast<const uint32_t&>(pair); };
    return storage == Storage::Bfloat16 ? wordOf(__floats2bfloat162_rn(low, high))
                                        : wordOf(__floats2half2_rn(low, high));
#else
    const auto pack = storage == Storage::Bfloat16 ? packBfloat16 : packFloat16;
    return pack(low) | static_cast<uint32_t>(pack(high)) << 16U;
#endif
}

/// Rounds to a format, by a rule.
class Rounder {
public:
    Rounder() = default;
    explicit Rounder(Format format, const RoundingRule& rule = {})
        : method_(format == kFloat64 || (format == kFloat32 && !rule.flushes) ? Method::KeepsFloats
                  : rule == RoundingRule{} && format == kBfloat16             ? Method::Bfloat16
                  : rule == RoundingRule{} && format == kFloat16              ? Method::Float16
                                                                              : Method::Software),
          format_(format),
          rule_(rule),
          software_(format == kFloat64 ? kFloat32 : format, rule) {}

    /// Rounds to nearest, whatever the rule's mode.
    MANTISSA_INLINE float operator()(float value) const {
        float rounded = value;
        withNearest([&](const auto& nearest) { rounded = nearest(value); });
        return rounded;
    }
    MANTISSA_INLINE double operator()(double value) const { return (*this)(value, 0); }

    MANTISSA_INLINE Pack<float> operator()(Pack<float> values) const {
        withNearest([&](const auto& nearest) { forEachLane<float>([&](Index k) { values[k] = nearest(values[k]); }); });
        return values;
    }
    MANTISSA_INLINE Pack<double> operator()(const Pack<double>& values) const {
        return (*this)(values, RandomKey(), 0);
    }

    /// Rounds in the rule's mode. `noise` is for stochastic rounding.
    MANTISSA_INLINE float operator()(float value, uint32_t noise) const {
        if (isNearest()) return (*this)(value);
        return rule_.mode == RoundingMode::Stochastic ? software_.stochastic(value, noise)
                                                      : software_.towardZero(value);
    }
    MANTISSA_OUT_OF_LINE double operator()(double value, uint32_t noise) const {
        return format_.bits() == 64 ? value : definition::rounded(value, format_, rule_, noise);
    }

    /// Lane k draws its noise from the counter `first` + k.
    template <class T>
    MANTISSA_INLINE Pack<T> operator()(const Pack<T>& values, RandomKey key, Index first) const {
        if constexpr (std::is_same_v<T, float>) {
            if (isNearest()) return (*this)(values);
        }
        return inAnyMode(values, key, first);
    }

private:
    enum class Method { KeepsFloats, Bfloat16, Float16, Software };

    MANTISSA_INLINE bool isNearest() const {
        return rule_.mode == RoundingMode::Nearest || method_ == Method::KeepsFloats;
    }

    template <class T>
    MANTISSA_OUT_OF_LINE Pack<T> inAnyMode(Pack<T> values, RandomKey key, Index first) const {
        repeat<kPackSize, false>([&](Index k) { values[k] = (*this)(values[k], key.bits32(first + k)); });
        return values;
    }

    /// Calls `use` with a function that rounds a float to nearest, unless that would change none.
    template <class Use>
    MANTISSA_INLINE void withNearest(const Use& use) const {
        if (method_ == Method::KeepsFloats) return;
#ifdef __CUDA_ARCH__
        if (method_ == Method::Bfloat16)
            return use([](float x) { return widenHalf(Storage::Bfloat16, packHalves(Storage::Bfloat16, 0, x), true); });
        if (method_ == Method::Float16)
            return use([](float x) { return widenHalf(Storage::Float16, packHalves(Storage::Float16, x)); });
#endif
        use([&](float x) { return software_.nearest(x); });
    }

    Method method_ = Method::KeepsFloats;
    Format format_ = kFloat64;
    RoundingRule rule_;
    FloatRounder software_{kFloat32};
};

}  // namespace mantissa::gpu
