#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "engine/support/host_device.h"

namespace mantissa::math {

inline constexpr int kHadamardSize = 16;

/// The random Hadamard transform of 16 values: fixed random signs, and then Sylvester's matrix divided by 4. It is
/// orthogonal, so a product is unchanged if both its operands are transformed along the axis that it sums over. It
/// calls load(i) for each value, and then store(i, result). The loops are unrolled, so that the values stay in
/// registers.
template <bool IsInverse, class Load, class Store>
MANTISSA_INLINE void hadamardTransform(const Load& load, const Store& store) {
    [&]<int... I>(std::integer_sequence<int, I...>) {
        constexpr uint32_t kNegative = 0xD7E8;  // Transformer Engine's signs, the first in the lowest bit.
        constexpr auto kFactor = [](int i) { return ((kNegative >> i) & 1U) != 0 ? -0.25F : 0.25F; };
        using Values = std::array<float, kHadamardSize>;
        const auto butterflies = [](const Values& x, int distance) {
            return Values{((I & distance) == 0 ? x[I] + x[I ^ distance] : x[I ^ distance] - x[I])...};
        };
        const Values given{(IsInverse ? load(I) : load(I) * kFactor(I))...};
        const Values mixed = butterflies(butterflies(butterflies(butterflies(given, 1), 2), 4), 8);
        (store(I, IsInverse ? mixed[I] * kFactor(I) : mixed[I]), ...);
    }(std::make_integer_sequence<int, kHadamardSize>());
}

}  // namespace mantissa::math
