#pragma once

#include "engine/backends/cpu/gemm/micro_kernels.h"
#include "engine/backends/cpu/parallel.h"
#include "engine/ops/tensor.h"

namespace mantissa::cpu {

/// A or B as it is stored, and the routines that pack blocks of it for the micro-kernel. A line is a row of A or a
/// column of B, so `lines` is M or N, and `depth` is K.
struct GemmOperand {
    Storage storage;
    int64_t lines, depth;
    /// Whether the layout is [depth, lines], as for a transposed A or an untransposed B. Otherwise the
    /// layout is [lines, depth].
    bool depthMajor;
    const std::byte* values = nullptr;

    /// Returns K in Words, which is half of `depth`, rounded up, if a Word holds two bfloat16 values.
    int64_t steps(const MicroKernel& microKernel) const {
        return microKernel.usesBfloat16Pairs() ? (depth + 1) / 2 : depth;
    }

    /// Queues a block of the stored operand for prefetching, clipped to the operand's size.
    void queuePrefetch(Prefetcher& prefetcher, const MicroKernel& microKernel, Range lineRange, Range steps) const;

    /// Packs a block of A into scratch, which lasts until this thread's next call. Returns A in place if that is as
    /// fast.
    PanelsA packA(const MicroKernel& microKernel, Range rows, Range steps) const;

    /// The size in words of the buffer that packB() needs.
    static int64_t packedBSize(const MicroKernel& microKernel, int64_t columns, int64_t steps);
    /// The layout that packB() gives to that buffer.
    static PanelsB packedBLayout(const MicroKernel& microKernel, const Word* buffer, int64_t steps);
    PanelsB packB(const MicroKernel& microKernel, Range columns, Range steps, Word* buffer) const;
};

}  // namespace mantissa::cpu
