#pragma once

#include "engine/backends/cpu/gemm/micro_kernels.h"

namespace mantissa::cpu {

/// One of AMX's registers holds so many rows of so many words.
inline constexpr int64_t kAmxSide = 16;

/// What MicroKernel::multiply() does where usesAmx().
void multiplyByAmx(const Block& block, Prefetcher* fetcher);

}  // namespace mantissa::cpu
