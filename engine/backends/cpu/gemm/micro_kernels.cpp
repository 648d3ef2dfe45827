#include "engine/backends/cpu/gemm/micro_kernels.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/backends/cpu/gemm/amx.h"
#include "engine/backends/cpu/instruction_sets.h"

namespace mantissa::cpu {
namespace {

template <class Isa, int64_t Height, int64_t Width>
void multiplyMicroTile(const MicroTile& tile) {
    using Vector = typename Isa::Vector;
    constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);
    Vector acc[Height * Width] = {};  // NOLINT(modernize-avoid-c-arrays): a template argument loses its attributes.
    const Word *a = tile.a.words, *b = tile.b.words;
    const int64_t row = tile.a.rowStride, aStep = tile.a.stepStride, bStep = tile.b.stepStride;
    const MatrixView<float> out = tile.acc;
#pragma GCC unroll 24
    for (int64_t i = 0; i < Height * Width; ++i)
        __builtin_prefetch(out.values + i / Width * out.stride + i % Width * kLanes);
    const auto addStep = [&] {
        Vector columns[Width], aValue;  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
        for (int64_t v = 0; v < Width; ++v) Isa::load(columns[v], b + v * kLanes, kLanes);
#pragma GCC unroll 24
        for (int64_t i = 0; i < Height * Width; ++i) {
            if (i % Width == 0) Isa::broadcast(aValue, a + i / Width * row);
            Isa::multiplyAdd(acc[i], aValue, columns[i % Width]);
        }
        a += aStep;
        b += bStep;
    };
    PrefetchStream one = tile.streams[0], other = tile.streams[1];
    for (int64_t iterations = tile.steps / 2; iterations > 0;
         --iterations, one.next += one.stride, other.next += other.stride) {
        __builtin_prefetch(one.next, 0, 2);
        addStep();
        __builtin_prefetch(other.next, 0, 2);
        addStep();
    }
    if (tile.steps % 2 == 1) addStep();
    const MatrixView<const float> addend = tile.addend;
    const int64_t lastLanes = tile.columns - (Width - 1) * kLanes;
#pragma GCC unroll 24
    for (int64_t i = 0; i < Height * Width; ++i) {
        const int64_t r = i / Width, first = i % Width * kLanes, lanes = i % Width + 1 < Width ? kLanes : lastLanes;
        if (addend.values != nullptr) {
            Vector added;
            Isa::load(added, addend.values + r * addend.stride + first, lanes);
            acc[i] += added;
        }
        Isa::store(acc[i], out.values + r * out.stride + first, lanes);
    }
}

template <class Isa, int64_t Height, int64_t Width>
void kernel(const MicroTile& tile) {
    Isa::run([&tile] { multiplyMicroTile<Isa, Height, Width>(tile); });
}

}  // namespace

template <class Isa>
MicroKernel::MicroKernel(Isa /*isa*/)
    : usesBfloat16Pairs_(Isa::kUsesBfloat16Pairs),
      lanes_(sizeof(typename Isa::Vector) / sizeof(float)),
      nr_(lanes_ * Isa::kVectors) {
    [this]<size_t... Index>(std::index_sequence<Index...>) {
        constexpr size_t kWidths = Isa::kVectors;
        ((kernels_[Index / kWidths][Index % kWidths] = kernel<Isa, Index / kWidths + 1, Index % kWidths + 1>), ...);
    }(std::make_index_sequence<kMr * Isa::kVectors>());
}

MicroKernel::MicroKernel()
    : usesBfloat16Pairs_(true),
      lanes_(kAmxTileSize),
      nr_(2 * kAmxTileSize),
      mr_(2 * kAmxTileSize),
      stepGroup_(kAmxTileSize) {}

const MicroKernel& MicroKernel::forFloat32() {
#ifdef __x86_64__
    static const MicroKernel avx512{Avx512()}, avx2{Avx2()};
    if (simdLevel() != SimdLevel::Baseline) return simdLevel() == SimdLevel::Avx512 ? avx512 : avx2;
#endif
    static const MicroKernel portable{Portable()};
    return portable;
}

const MicroKernel* MicroKernel::forBfloat16() {
#ifdef __x86_64__
    static const MicroKernel pairs{Avx512Bfloat16()}, amx;
    if (hasNativeBfloat16()) return hasAmx() ? &amx : &pairs;
#endif
    return nullptr;
}

void MicroKernel::multiply(const GemmBlock& block, Prefetcher* prefetcher) const {
#ifdef __x86_64__
    if (usesAmx()) return multiplyWithAmx(block, prefetcher);
#endif
    const PrefetchStream idle{reinterpret_cast<const std::byte*>(&block), 0};
    const int lanesShift = std::countr_zero(static_cast<uint64_t>(lanes_));
    MicroTile tile{block, {idle, idle}};
    for (int64_t row = 0; row < block.rows; row += kMr, tile.a.words += block.a.panelStride) {
        const auto& kernelsByWidth = kernels_[std::min(kMr, block.rows - row) - 1];
        tile.b.words = block.b.words;
        for (int64_t column = 0; column < block.columns; column += nr_, tile.b.words += block.b.panelStride) {
            tile.columns = std::min(nr_, block.columns - column);
            tile.acc = block.acc.from(row, column);
            tile.addend = block.addend.from(row, column);
            for (PrefetchStream& stream : tile.streams)
                stream = prefetcher == nullptr || prefetcher->isDone() ? idle : prefetcher->next(block.steps / 2);
            kernelsByWidth[(tile.columns - 1) >> lanesShift](tile);
        }
    }
}

}  // namespace mantissa::cpu
