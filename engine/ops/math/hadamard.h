#pragma once

#include <array>
#include <cstdint>

#include "engine/support/host_device.h"

namespace mantissa::math {

inline constexpr int kHadamardSize = 16;

/// Returns the random sign of one of the 16 values, divided by 4. The signs are Transformer Engine's.
MANTISSA_PORTABLE constexpr float hadamardFactor(int index) {
    constexpr uint32_t kNegative = 0xD7E8;  // The first is in the lowest bit.
    return ((kNegative >> index) & 1U) != 0 ? -0.25F : 0.25F;
}

/// Multiplies by Sylvester's matrix of order 4.
MANTISSA_INLINE std::array<float, 4> hadamardOfFour(float a, float b, float c, float d) {
    return {(a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)};
}

/// The random Hadamard transform of 16 values: their factors, then hadamardOfFour() on neighbours, and then on values 4
/// apart. It is orthogonal, so a product is unchanged if both its operands are transformed along the axis that it sums
/// over. It calls load(i) for each value, and then store(i, result). It has no loops, so the values stay in registers.
template <bool IsInverse, class Load, class Store>
MANTISSA_INLINE void hadamardTransform(const Load& load, const Store& store) {
    const auto given = [&](int i) { return IsInverse ? load(i) : load(i) * hadamardFactor(i); };
    const auto mixedFrom = [&](int i) { return hadamardOfFour(given(i), given(i + 1), given(i + 2), given(i + 3)); };
    const std::array<float, 4> a = mixedFrom(0), b = mixedFrom(4), c = mixedFrom(8), d = mixedFrom(12);
    const auto put = [&](int i, float value) { store(i, IsInverse ? value * hadamardFactor(i) : value); };
    const auto finish = [&](int i) {
        const std::array<float, 4> mixed = hadamardOfFour(a[i], b[i], c[i], d[i]);
        put(i, mixed[0]);
        put(i + 4, mixed[1]);
        put(i + 8, mixed[2]);
        put(i + 12, mixed[3]);
    };
    finish(0);
    finish(1);
    finish(2);
    finish(3);
}

}  // namespace mantissa::math
