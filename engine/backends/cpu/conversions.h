#pragma once

// Between floats and the two storages of 16 bits.

#include "engine/ops/tensor.h"

namespace mantissa::cpu {

/// FloatRounder::mantissaOnly() with its constants known. The low half is left over, and means nothing.
inline uint32_t nearestBfloat16Bits(float value) {
    constexpr uint32_t kQuietNan = 0x7FC0'0000;
    const auto bits = std::bit_cast<uint32_t>(value);
    return value != value ? kQuietNan : bits + 0x7FFFU + ((bits >> 16U) & 1U);
}

void widen(Storage storage, const std::byte* from, float* to, int64_t count);
/// Rounds to nearest.
void narrow(Storage storage, const float* from, std::byte* to, int64_t count);
/// narrow() and widen() in one. `to` may be `from`.
void roundToFloat16(const float* from, float* to, int64_t count);

}  // namespace mantissa::cpu
