#include "engine/backends/cpu/gemm/micro_kernels.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/backends/cpu/gemm/amx.h"
#include "engine/backends/cpu/instruction_sets.h"

namespace mantissa::cpu {
namespace {

template <class With, int64_t Height, int64_t Width>
void sumTile(const Tile& tile) {
    using Vector = typename With::Vector;
    constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);
    Vector sums[Height * Width] = {};  // NOLINT(modernize-avoid-c-arrays): a template argument loses its attributes.
    const Word *left = tile.left.words, *right = tile.right.words;
    const int64_t row = tile.left.row, leftStep = tile.left.step, rightStep = tile.right.step;
    const Rows<float> out = tile.sums;
#pragma GCC unroll 24
    for (int64_t i = 0; i < Height * Width; ++i)
        __builtin_prefetch(out.values + i / Width * out.stride + i % Width * kLanes);
    const auto addStep = [&] {
        Vector columns[Width], factor;  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
        for (int64_t v = 0; v < Width; ++v) With::load(columns[v], right + v * kLanes, kLanes);
#pragma GCC unroll 24
        for (int64_t i = 0; i < Height * Width; ++i) {
            if (i % Width == 0) With::repeat(factor, left + i / Width * row);
            With::addProduct(sums[i], factor, columns[i % Width]);
        }
        left += leftStep;
        right += rightStep;
    };
    Fetch one = tile.fetches[0], other = tile.fetches[1];
    for (int64_t rounds = tile.steps / 2; rounds > 0; --rounds, one.next += one.stride, other.next += other.stride) {
        __builtin_prefetch(one.next, 0, 2);
        addStep();
        __builtin_prefetch(other.next, 0, 2);
        addStep();
    }
    if (tile.steps % 2 == 1) addStep();
    const Rows<const float> addend = tile.addend;
    const int64_t lastLanes = tile.columns - (Width - 1) * kLanes;
#pragma GCC unroll 24
    for (int64_t i = 0; i < Height * Width; ++i) {
        const int64_t r = i / Width, first = i % Width * kLanes, lanes = i % Width + 1 < Width ? kLanes : lastLanes;
        if (addend.values != nullptr) {
            Vector more;
            With::load(more, addend.values + r * addend.stride + first, lanes);
            sums[i] += more;
        }
        With::store(sums[i], out.values + r * out.stride + first, lanes);
    }
}

template <class With, int64_t Height, int64_t Width>
void kernel(const Tile& tile) {
    With::run([&tile] { sumTile<With, Height, Width>(tile); });
}

}  // namespace

template <class With>
MicroKernel::MicroKernel(With /*instructions*/)
    : takesPairs_(With::kTakesPairs),
      lanes_(sizeof(typename With::Vector) / sizeof(float)),
      panelWidth_(lanes_ * With::kVectors) {
    [this]<size_t... Index>(std::index_sequence<Index...>) {
        constexpr size_t kWidths = With::kVectors;
        ((kernels_[Index / kWidths][Index % kWidths] = kernel<With, Index / kWidths + 1, Index % kWidths + 1>), ...);
    }(std::make_index_sequence<kStripRows * With::kVectors>());
}

MicroKernel::MicroKernel()
    : takesPairs_(true), lanes_(kAmxSide), panelWidth_(2 * kAmxSide), stripRows_(2 * kAmxSide), stepGroup_(kAmxSide) {}

const MicroKernel& MicroKernel::ofFloats() {
#ifdef __x86_64__
    static const MicroKernel avx512{Avx512()}, avx2{Avx2()};
    if (vectorSet() != VectorSet::Baseline) return vectorSet() == VectorSet::Avx512 ? avx512 : avx2;
#endif
    static const MicroKernel portable{Portable()};
    return portable;
}

const MicroKernel* MicroKernel::ofPairs() {
#ifdef __x86_64__
    static const MicroKernel pairs{Avx512Pairs()}, amx;
    if (hasNativeBfloat16()) return hasAmx() ? &amx : &pairs;
#endif
    return nullptr;
}

void MicroKernel::multiply(const Block& block, Prefetcher* fetcher) const {
#ifdef __x86_64__
    if (usesAmx()) return multiplyByAmx(block, fetcher);
#endif
    const Fetch idle{reinterpret_cast<const std::byte*>(&block), 0};
    const int lanesShift = std::countr_zero(static_cast<uint64_t>(lanes_));
    Tile tile{block, {idle, idle}};
    for (int64_t row = 0; row < block.rows; row += kStripRows, tile.left.words += block.left.strip) {
        const auto& ofStrip = kernels_[std::min(kStripRows, block.rows - row) - 1];
        tile.right.words = block.right.words;
        for (int64_t column = 0; column < block.columns; column += panelWidth_, tile.right.words += block.right.panel) {
            tile.columns = std::min(panelWidth_, block.columns - column);
            tile.sums = block.sums.from(row, column);
            tile.addend = block.addend.from(row, column);
            for (Fetch& fetch : tile.fetches)
                fetch = fetcher == nullptr || fetcher->isDone() ? idle : fetcher->next(block.steps / 2);
            ofStrip[(tile.columns - 1) >> lanesShift](tile);
        }
    }
}

}  // namespace mantissa::cpu
