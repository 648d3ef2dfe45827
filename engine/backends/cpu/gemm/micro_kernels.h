#pragma once

// The innermost loop of a matrix product: a strip of rows times a panel of columns, summed in registers.

#include <array>
#include <cstdint>

#include "engine/backends/cpu/gemm/prefetcher.h"

namespace mantissa::cpu {

/// What one step of a sum takes from an operand: a float, or two bfloat16 values that are neighbours in the sum.
using Word = float;

inline constexpr int64_t kStripRows = 6;

/// The left operand, by rows. Strides are in words.
struct Strips {
    const Word* words;
    int64_t row, step, strip;

    static Strips byRows(const Word* words, int64_t stride) { return {words, stride, 1, kStripRows * stride}; }
    static Strips byColumns(const Word* words, int64_t stride) { return {words, 1, stride, kStripRows}; }
    /// `first` begins a strip, unless all rows lie evenly apart.
    Strips fromRow(int64_t first) const {
        return {words + first / kStripRows * strip + first % kStripRows * row, row, step, strip};
    }
};

/// The right operand, by columns. Each step of a panel is read in whole vectors, even past its last column.
struct Panels {
    const Word* words;
    int64_t step, panel;
};

/// Rows of floats. A stride of 0 repeats one row.
template <class Float>
struct Rows {
    Float* values = nullptr;
    int64_t stride = 0;

    Rows from(int64_t row, int64_t column = 0) const {
        return values == nullptr ? *this : Rows{values + row * stride + column, stride};
    }
    Rows<const float> readOnly() const { return {values, stride}; }
};

/// sums [rows, columns] = left · right + the optional addend, which may be the sums themselves.
struct Block {
    Strips left;
    Panels right;
    int64_t rows, steps, columns;
    Rows<float> sums;
    Rows<const float> addend{};
};

/// A block that fits the registers. It goes one step along each fetch for every two of its own.
struct Tile : Block {
    std::array<Fetch, 2> fetches;
};

/// The kernels for this processor and one kind of word. A sum's bits depend on nothing but its own terms.
class MicroKernel {
public:
    static const MicroKernel& ofFloats();
    /// Null without AVX-512 BF16. With AMX, it uses that.
    static const MicroKernel* ofPairs();

    bool takesPairs() const { return takesPairs_; }
    /// It then takes strips only by rows, and reads a panel's steps in whole groups, which zeros must fill up.
    bool usesAmx() const { return stepGroup_ > 1; }
    int64_t lanes() const { return lanes_; }
    int64_t stripRows() const { return stripRows_; }
    int64_t stepsRead(int64_t steps) const { return (steps + stepGroup_ - 1) / stepGroup_ * stepGroup_; }
    int64_t panelWidth() const { return panelWidth_; }
    /// A matrix whose rows are whole vectors, as it lies.
    Panels inPlace(const Word* words, int64_t stride) const { return {words, stride, panelWidth_}; }

    void multiply(const Block& block, Prefetcher* fetcher = nullptr) const;

private:
    static constexpr size_t kMostVectors = 4;

    template <class Instructions>
    explicit MicroKernel(Instructions instructions);
    /// For AMX.
    MicroKernel();

    bool takesPairs_;
    int64_t lanes_, panelWidth_, stripRows_ = kStripRows, stepGroup_ = 1;
    std::array<std::array<void (*)(const Tile&), kMostVectors>, kStripRows> kernels_{};  // By rows and vectors.
};

}  // namespace mantissa::cpu
