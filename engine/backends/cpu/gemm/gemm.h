#pragma once

#include <functional>

#include "engine/backends/cpu/gemm/packing.h"

namespace mantissa::cpu {

/// The bfloat16 micro-kernel if both operands are stored as bfloat16 and the processor has one, or else the float32
/// one.
const MicroKernel& selectMicroKernel(Storage a, Storage b);

/// The block size along K (kc in BLIS) for a reduction of `steps` steps. Blocking keeps the operands in the cache and
/// the rounding error small.
int64_t kcFor(int64_t steps);

/// A multithreaded, cache-blocked GEMM in the manner of GotoBLAS and BLIS: C [M, N] = A [M, K] · B [K, N] + bias,
/// accumulated in float32. It calls an epilogue on each block of C while that block is still in the cache.
class Gemm {
public:
    struct Args {
        const std::byte *a, *b;
        const float* bias;  // Optional.
        /// C, row-major. If null, the accumulators stay in scratch and only the epilogue sees them.
        float* result;
        /// Optional. Called on each finished block of C, for rounding and activation. It may overwrite the block.
        std::function<void(Range rows, Range columns, MatrixView<float> acc)> epilogue;
        /// The tensor that the result finally goes to, for prefetching.
        PrefetchHint destination{};
    };

    /// With `threads` of 1, run() stays on the calling thread, and so may be called from a parallel loop.
    Gemm(const GemmOperand& a, const GemmOperand& b, int64_t threads = threadCount());

    void run(const Args& args) const;

private:
    struct Partition {
        Range rows, steps, columns;
    };
    class Worker;

    void partitionAmong(int64_t threads);
    void reduceSplitK(const Args& args, float* partialSums) const;

    GemmOperand a_, b_;
    const MicroKernel* microKernel_;
    int64_t splitK_ = 1;
    std::vector<Partition> partitions_;  // The split of K varies fastest.
};

}  // namespace mantissa::cpu
