#pragma once

// GEMM's micro-kernels: a micro-panel of A (mr rows) times a micro-panel of B (nr columns), accumulated in registers.

#include <array>
#include <cstdint>

#include "engine/backends/cpu/gemm/prefetcher.h"

namespace mantissa::cpu {

/// The 32 bits that one step along K takes from an operand: a float, or a pair of bfloat16 values that are adjacent
/// along K (the VNNI layout).
using Word = float;

/// The rows in a micro-panel of A, for every micro-kernel but AMX's.
inline constexpr int64_t kMr = 6;

/// A as a sequence of micro-panels of kMr rows, packed or in place. The strides are in words: from one row, one step
/// along K and one micro-panel to the next.
struct PanelsA {
    const Word* words;
    int64_t rowStride, stepStride, panelStride;

    static PanelsA rowMajor(const Word* words, int64_t stride) { return {words, stride, 1, kMr * stride}; }
    static PanelsA columnMajor(const Word* words, int64_t stride) { return {words, 1, stride, kMr}; }
    /// Skips to row `first`, which must begin a micro-panel unless all rows are evenly spaced.
    PanelsA fromRow(int64_t first) const {
        return {words + first / kMr * panelStride + first % kMr * rowStride, rowStride, stepStride, panelStride};
    }
};

/// B as a sequence of micro-panels of nr columns, packed or in place. The strides are in words. Each step of a panel is
/// read in whole vectors, even past the panel's last column.
struct PanelsB {
    const Word* words;
    int64_t stepStride, panelStride;
};

/// A row-major matrix of floats. `stride` is the leading dimension, and a stride of 0 broadcasts one row.
template <class Float>
struct MatrixView {
    Float* values = nullptr;
    int64_t stride = 0;

    MatrixView from(int64_t row, int64_t column = 0) const {
        return values == nullptr ? *this : MatrixView{values + row * stride + column, stride};
    }
    MatrixView<const float> readOnly() const { return {values, stride}; }
};

/// The arguments of MicroKernel::multiply(): acc [rows, columns] = a · b + addend. The addend is optional, and may be
/// acc itself.
struct GemmBlock {
    PanelsA a;
    PanelsB b;
    int64_t rows, steps, columns;
    MatrixView<float> acc;
    MatrixView<const float> addend{};
};

/// A block that fits the registers. The micro-kernel prefetches once from each stream for every two steps along K.
struct MicroTile : GemmBlock {
    std::array<PrefetchStream, 2> streams;
};

/// The micro-kernels for this processor and one kind of Word. The bits of an output element depend only on its own row
/// of A and column of B, and not on its position in the block.
class MicroKernel {
public:
    static const MicroKernel& forFloat32();
    /// Null without AVX-512 BF16. Uses AMX if the processor has it.
    static const MicroKernel* forBfloat16();

    bool usesBfloat16Pairs() const { return usesBfloat16Pairs_; }
    /// The AMX kernel needs A row-major, and reads B in whole groups of 16 steps, so B must be padded with zeros to
    /// paddedSteps().
    bool usesAmx() const { return stepGroup_ > 1; }
    int64_t lanes() const { return lanes_; }
    int64_t mr() const { return mr_; }
    int64_t paddedSteps(int64_t steps) const { return (steps + stepGroup_ - 1) / stepGroup_ * stepGroup_; }
    int64_t nr() const { return nr_; }
    /// Uses a row-major B without packing. Its rows must be a whole number of vectors long.
    PanelsB inPlace(const Word* words, int64_t stride) const { return {words, stride, nr_}; }

    void multiply(const GemmBlock& block, Prefetcher* prefetcher = nullptr) const;

private:
    static constexpr size_t kMaxVectors = 4;

    template <class Isa>
    explicit MicroKernel(Isa isa);
    /// Makes the AMX micro-kernel.
    MicroKernel();

    bool usesBfloat16Pairs_;
    int64_t lanes_, nr_, mr_ = kMr, stepGroup_ = 1;
    /// kernels_[rows - 1][vectors - 1] computes a micro-tile of that size.
    std::array<std::array<void (*)(const MicroTile&), kMaxVectors>, kMr> kernels_{};
};

}  // namespace mantissa::cpu
