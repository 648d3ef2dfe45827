#pragma once

// A GEMM whose rows and steps are lists of offsets, so that a convolution needs no im2col copy and skips its padding.

#include <span>

#include "engine/backends/cpu/gemm/micro_kernels.h"

namespace mantissa::cpu {

/// The offsets, in words, at which one row of A and its row of C begin.
struct IndirectRow {
    int64_t a, c;
};

/// For one step along K, the offset of its element from the start of a row of A, and of its row in a panel of B.
struct IndirectStep {
    int32_t a, b;
};

/// c[row.c + j] += the sum over the steps of a[row.a + step.a] · b[step.b, j], for each row and each of `columns`
/// columns. B is in micro-panels.
struct IndirectBlock {
    const Word* a;
    PanelsB b;
    float* c;
    std::span<const IndirectRow> rows;
    std::span<const IndirectStep> steps;
    int64_t columns;
    /// If given, every row of C starts from this one, and what C held is not read.
    const float* bias = nullptr;
};

/// Runs on the calling thread. The block is in the words and panels of `microKernel`, which must not be AMX's.
void multiplyIndirect(const MicroKernel& microKernel, const IndirectBlock& block);

}  // namespace mantissa::cpu
