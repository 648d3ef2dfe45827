#include "engine/backends/cpu/gemm/indirect_gemm.h"

#include <algorithm>

#include "engine/backends/cpu/instruction_sets.h"

namespace mantissa::cpu {
namespace {

/// Multiplies `Height` rows by the micro-panel of B that starts at `column`.
template <class Isa, int64_t Height, int64_t Width>
void multiplyTile(const IndirectBlock& block, const IndirectRow* rows, int64_t column) {
    using Vector = typename Isa::Vector;
    constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);
    Vector acc[Height * Width] = {};  // NOLINT(modernize-avoid-c-arrays): a template argument loses its attributes.
    const Word* const b = block.b.words + column / (Isa::kVectors * kLanes) * block.b.panelStride;
    float* const c = block.c + column;
    std::array<const Word*, Height> a{};
#pragma GCC unroll 6
    for (int64_t r = 0; r < Height; ++r) {
        a[r] = block.a + rows[r].a;
#pragma GCC unroll 4
        for (int64_t v = 0; v < Width; ++v) __builtin_prefetch(c + rows[r].c + v * kLanes);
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
    const int64_t lastLanes = std::min(kLanes, block.columns - column - (Width - 1) * kLanes);
    const float* const bias = block.bias;
#pragma GCC unroll 6
    for (int64_t r = 0; r < Height; ++r) {
        float* const to = c + rows[r].c;
        const float* const from = bias != nullptr ? bias + column : to;
#pragma GCC unroll 4
        for (int64_t v = 0; v < Width; ++v) {
            const int64_t lanes = v + 1 < Width ? kLanes : lastLanes;
            Vector sum;
            Isa::load(sum, from + v * kLanes, lanes);
            sum += acc[r * Width + v];
            Isa::store(sum, to + v * kLanes, lanes);
        }
    }
}

/// Picks the smallest tile that holds `height` rows and the columns from `column` on, up to one micro-panel.
template <class Isa, int64_t Height = kMr, int64_t Width = Isa::kVectors>
void multiplyFittingTile(const IndirectBlock& block, const IndirectRow* rows, int64_t height, int64_t column) {
    if constexpr (Height > 1) {
        if (height < Height) return multiplyFittingTile<Isa, Height - 1, Width>(block, rows, height, column);
    }
    if constexpr (Width > 1) {
        if (block.columns - column <= (Width - 1) * static_cast<int64_t>(sizeof(typename Isa::Vector) / sizeof(float)))
            return multiplyFittingTile<Isa, Height, Width - 1>(block, rows, height, column);
    }
    Isa::run([=, &block] { multiplyTile<Isa, Height, Width>(block, rows, column); });
}

template <class Isa>
void multiplyTiles(const IndirectBlock& block) {
    constexpr int64_t kNr = Isa::kVectors * sizeof(typename Isa::Vector) / sizeof(float);
    for (int64_t row = 0; row < std::ssize(block.rows);) {
        // A tile of one or two rows would wait on its own sums, so the last two tiles share their rows.
        const int64_t left = std::ssize(block.rows) - row, height = left <= kMr ? left : std::min(kMr, (left + 1) / 2);
        for (int64_t column = 0; column < block.columns; column += kNr)
            multiplyFittingTile<Isa>(block, &block.rows[row], height, column);
        row += height;
    }
}

}  // namespace

void multiplyIndirect([[maybe_unused]] const MicroKernel& microKernel, const IndirectBlock& block) {
    if (block.steps.empty() && block.bias == nullptr) return;
#ifdef __x86_64__
    if (microKernel.usesBfloat16Pairs()) return multiplyTiles<Avx512Bfloat16>(block);
    if (simdLevel() == SimdLevel::Avx512) return multiplyTiles<Avx512>(block);
    if (simdLevel() == SimdLevel::Avx2) return multiplyTiles<Avx2>(block);
#endif
    multiplyTiles<Portable>(block);
}

}  // namespace mantissa::cpu
