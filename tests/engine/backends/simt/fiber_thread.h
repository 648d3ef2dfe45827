#pragma once

#include <functional>

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::testing {

/// The Thread of simt_block.h on the host. Each of a block's threads is a fiber, and the instructions that exchange
/// registers follow the PTX manual.
struct FiberThread {
    using Index = gpu::Index;

    /// Calls `work` in each thread of a block. One warp goes as far as it can before the next begins, which exposes a
    /// missing barrier. Throws if the threads wait for each other in vain.
    static void runBlock(const std::function<void()>& work);

    static Index index();
    static uint32_t shuffleXor(unsigned lanes, uint32_t word, Index bits);
    static bool synchronize(bool flag = false);
    static bool arrive(Index* counter, Index blocks) { return (*counter = (*counter + 1) % blocks) == 0; }
    static uint32_t transposed(uint32_t pair);
    static void multiplyAdd(Storage storage, const std::array<uint32_t, 4>& a, uint32_t b0, uint32_t b1, float* upper,
                            float* lower);
};

}  // namespace mantissa::testing
