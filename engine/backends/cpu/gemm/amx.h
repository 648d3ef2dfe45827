#pragma once

#include "engine/backends/cpu/gemm/micro_kernels.h"

namespace mantissa::cpu {

/// An AMX tile register holds this many rows of this many words.
inline constexpr int64_t kAmxTileSize = 16;

/// The AMX implementation of MicroKernel::multiply().
void multiplyWithAmx(const GemmBlock& block, Prefetcher* prefetcher);

}  // namespace mantissa::cpu
