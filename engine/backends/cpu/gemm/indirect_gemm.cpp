#include "engine/backends/cpu/gemm/indirect_gemm.h"

#include <algorithm>

#include "engine/backends/cpu/instruction_sets.h"

namespace mantissa::cpu {
namespace {

/// Multiplies `Height` rows by one micro-panel of B, of which `columns` are wanted.
template <class Isa, int64_t Height, int64_t Width>
void multiplyTile(const IndirectBlock& block, const IndirectRow* rows, const float* b, float* c, int64_t columns) {
    using Vector = typename Isa::Vector;
    constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);
    Vector acc[Height * Width] = {};  // NOLINT(modernize-avoid-c-arrays): a template argument loses its attributes.
    std::array<const float*, Height> a{};
#pragma GCC unroll 6
    for (int64_t r = 0; r < Height; ++r) {
        a[r] = block.a + rows[r].a;
        __builtin_prefetch(c + rows[r].c);
    }
#pragma GCC unroll 2
    for (const IndirectStep step : block.steps) {
        Vector bValues[Width], aValue;  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
        for (int64_t v = 0; v < Width; ++v) Isa::load(bValues[v], b + step.b + v * kLanes, kLanes);
#pragma GCC unroll 24
        for (int64_t i = 0; i < Height * Width; ++i) {
            if (i % Width == 0) Isa::broadcast(aValue, a[i / Width] + step.a);
            Isa::multiplyAdd(acc[i], aValue, bValues[i % Width]);
        }
    }
#pragma GCC unroll 24
    for (int64_t i = 0; i < Height * Width; ++i) {
        const int64_t lanes = i % Width + 1 < Width ? kLanes : columns - (Width - 1) * kLanes;
        float* const to = c + rows[i / Width].c + i % Width * kLanes;
        Vector before;
        Isa::load(before, to, lanes);
        acc[i] += before;
        Isa::store(acc[i], to, lanes);
    }
}

/// Picks the smallest tile that holds `height` rows and `columns` columns.
template <class Isa, int64_t Height = kMr, int64_t Width = Isa::kVectors>
void multiplyFittingTile(const IndirectBlock& block, const IndirectRow* rows, int64_t height, const float* b, float* c,
                         int64_t columns) {
    if constexpr (Height > 1) {
        if (height < Height) return multiplyFittingTile<Isa, Height - 1, Width>(block, rows, height, b, c, columns);
    }
    if constexpr (Width > 1) {
        if (columns <= (Width - 1) * static_cast<int64_t>(sizeof(typename Isa::Vector) / sizeof(float)))
            return multiplyFittingTile<Isa, Height, Width - 1>(block, rows, height, b, c, columns);
    }
    Isa::run([=, &block] { multiplyTile<Isa, Height, Width>(block, rows, b, c, columns); });
}

template <class Isa>
void multiplyTiles(const IndirectBlock& block) {
    constexpr int64_t kNr = Isa::kVectors * sizeof(typename Isa::Vector) / sizeof(float);
    for (int64_t row = 0; row < std::ssize(block.rows);) {
        // A tile of one or two rows would wait on its own sums, so the last two tiles share their rows.
        const int64_t left = std::ssize(block.rows) - row, height = left <= kMr ? left : std::min(kMr, (left + 1) / 2);
        const float* b = block.b.words;
        for (int64_t column = 0; column < block.columns; column += kNr, b += block.b.panelStride)
            multiplyFittingTile<Isa>(block, &block.rows[row], height, b, block.c + column,
                                     std::min(kNr, block.columns - column));
        row += height;
    }
}

}  // namespace

void multiplyIndirect([[maybe_unused]] const MicroKernel& microKernel, const IndirectBlock& block) {
    if (block.steps.empty()) return;
#ifdef __x86_64__
    if (microKernel.usesBfloat16Pairs()) return multiplyTiles<Avx512Bfloat16>(block);
    if (simdLevel() == SimdLevel::Avx512) return multiplyTiles<Avx512>(block);
    if (simdLevel() == SimdLevel::Avx2) return multiplyTiles<Avx2>(block);
#endif
    multiplyTiles<Portable>(block);
}

}  // namespace mantissa::cpu
