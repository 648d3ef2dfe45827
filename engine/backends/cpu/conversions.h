#pragma once

// Between floats and the two storages of 16 bits.

#include "engine/ops/tensor.h"

namespace mantissa::cpu {

void widen(Storage storage, const std::byte* from, float* to, int64_t count);
/// Rounds to nearest.
void narrow(Storage storage, const float* from, std::byte* to, int64_t count);
/// narrow() and widen() in one. `to` may be `from`.
void roundToFloat16(const float* from, float* to, int64_t count);

}  // namespace mantissa::cpu
