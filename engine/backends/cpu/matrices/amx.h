#pragma once

#include "engine/backends/cpu/matrices/tiles.h"

namespace mantissa::cpu {

/// One of AMX's registers holds so many rows of so many words.
inline constexpr int64_t kAmxSide = 16;

/// What Tiler::multiply() does where usesAmx().
void multiplyByAmx(const Block& block, Fetcher* fetcher);

}  // namespace mantissa::cpu
