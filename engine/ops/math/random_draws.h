#pragma once

// The random distributions of the Draw operation. They use only float32 arithmetic that every back end rounds alike.

#include <numbers>

#include "engine/ops/image_operations.h"
#include "engine/ops/math/elementary_functions.h"

namespace mantissa::math {

/// The Box-Muller transform. The angle covers only half a turn, so that the sine's Taylor series can be short.
MANTISSA_PORTABLE inline float standardNormal(uint32_t radiusBits, uint32_t angleBits) {
    const auto uniformBits =
        std::bit_cast<uint32_t>((static_cast<float>(static_cast<int32_t>(radiusBits >> 1U)) + 1) * 0x1p-31F);
    const auto exponent = static_cast<float>(static_cast<int32_t>(uniformBits >> 23U) - 127);
    const float fraction = std::bit_cast<float>((uniformBits & 0x7F'FFFFU) | 0x3F80'0000U) - 1;
    const float logarithm = exponent * std::numbers::ln2_v<float> + log1pOfFraction(fraction);
    const float angle = (uniformFromBits(angleBits) - 0.5F) * std::numbers::pi_v<float>;
    const float sine =
        angle * polynomial(angle * angle, -1.0F / 39916800, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F);
    return std::sqrt(2 * std::abs(logarithm)) * sine;
}

template <Draw::Kind Kind>
MANTISSA_PORTABLE float drawValue(const Draw& op, RandomKey rowKey, uint32_t element) {
    const bool isOdd = (element & 1U) != 0;
    const float first = isOdd ? op.odd.first : op.even.first, second = isOdd ? op.odd.second : op.even.second;
    const uint32_t bits = rowKey.bits32(element);
    if constexpr (Kind == Draw::Kind::Uniform) return first + (second - first) * uniformFromBits(bits);
    if constexpr (Kind == Draw::Kind::UniformInt)
        return first + static_cast<float>((uint64_t{bits} * static_cast<uint64_t>(second - first + 1)) >> 32U);
    return first + second * standardNormal(bits, rowKey.bits32(~element));
}

MANTISSA_PORTABLE inline float drawValue(const Draw& op, RandomKey rowKey, uint32_t element) {
    using enum Draw::Kind;
    if (op.kind == Uniform) return drawValue<Uniform>(op, rowKey, element);
    return op.kind == UniformInt ? drawValue<UniformInt>(op, rowKey, element) : drawValue<Normal>(op, rowKey, element);
}

}  // namespace mantissa::math
