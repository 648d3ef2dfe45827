#pragma once

// Vectorised conversions between float and the 16-bit storage types, bfloat16 and float16.

#include "engine/ops/tensor.h"

namespace mantissa::cpu {

/// Rounds to nearest even: FloatRounder::mantissaOnly() with bfloat16's constants. The result is the high 16 bits, and
/// the low 16 are garbage.
inline uint32_t nearestBfloat16Bits(float value) {
    constexpr uint32_t kQuietNan = 0x7FC0'0000;
    const auto bits = std::bit_cast<uint32_t>(value);
    return value != value ? kQuietNan : bits + 0x7FFFU + ((bits >> 16U) & 1U);
}

/// Converts bfloat16 or float16 storage to floats, exactly.
void widen(Storage storage, const std::byte* from, float* to, int64_t count);
/// Converts floats to bfloat16 or float16 storage, rounding to nearest even.
void narrow(Storage storage, const float* from, std::byte* to, int64_t count);
/// Rounds floats to float16's precision and range, as narrow() followed by widen() would. `to` may be `from`.
void roundToFloat16(const float* from, float* to, int64_t count);

}  // namespace mantissa::cpu
