// The GEMM micro-kernel for Intel AMX, on micro-tiles of 32 x 32. Tile registers 0 to 3 hold the 2 x 2 accumulator
// tiles, 4 and 5 the rows of A, and 6 and 7 the columns of B.

#include "engine/backends/cpu/gemm/amx.h"

#ifdef __x86_64__

#include <atomic>
#include <utility>

#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/cpu/scratch.h"

#define MANTISSA_AMX [[gnu::target("avx512f,amx-tile,amx-bf16")]]

namespace mantissa::cpu {
namespace {

constexpr int64_t kMicroTileSize = 2 * kAmxTileSize, kGroupWords = kMicroTileSize * kAmxTileSize, kBytes = sizeof(Word);

struct alignas(kCacheLineBytes) TileConfig {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved{};
    std::array<uint16_t, 16> rowBytes{64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr TileConfig kTileConfig;

/// A compiler barrier, since GCC does not know that AMX's tile loads read memory.
void compilerBarrier() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
}

/// Packs a micro-panel of A as [group of 16 steps, row, step]. The last group is padded with zeros.
MANTISSA_AMX void packPanelA(const PanelsA& panel, int64_t rows, int64_t steps, Word* buffer) {
    for (int64_t row = 0; row < (rows > kAmxTileSize ? kMicroTileSize : kAmxTileSize); ++row) {
        const Word* const from = panel.words + std::min(row, rows - 1) * panel.rowStride;
        Word* to = buffer + row * kAmxTileSize;
        int64_t step = 0;
        for (; step + kAmxTileSize <= steps; step += kAmxTileSize, to += kGroupWords)
            _mm512_store_ps(to, _mm512_loadu_ps(from + step));
        if (step < steps) _mm512_store_ps(to, _mm512_maskz_loadu_ps(Avx512::maskOf(steps - step), from + step));
    }
}

/// Computes one micro-tile, starting from the addend if there is one. `Tall` and `Wide` say whether it has a second row
/// and a second column of tile registers.
template <bool Tall, bool Wide>
MANTISSA_AMX void multiplyMicroTile(const GemmBlock& block, Prefetcher* prefetcher) {
    constexpr int64_t kPrefetchesPerGroup = 8;
    const int64_t groups = (block.steps + kAmxTileSize - 1) / kAmxTileSize, bStride = block.b.stepStride * kBytes;
    PrefetchStream stream = prefetcher == nullptr || prefetcher->isDone()
                                ? PrefetchStream{reinterpret_cast<const std::byte*>(&block), 0}
                                : prefetcher->next(groups * kPrefetchesPerGroup);
    compilerBarrier();
    if (const MatrixView<const float> addend = block.addend; addend.values != nullptr) {
        _tile_loadd(0, addend.values, addend.stride * kBytes);
        if (Wide) _tile_loadd(1, addend.from(0, kAmxTileSize).values, addend.stride * kBytes);
        if (Tall) _tile_loadd(2, addend.from(kAmxTileSize).values, addend.stride * kBytes);
        if (Tall && Wide) _tile_loadd(3, addend.from(kAmxTileSize, kAmxTileSize).values, addend.stride * kBytes);
    } else {
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
    }
    const Word *a = block.a.words, *b = block.b.words;
    for (int64_t group = 0; group < groups; ++group, a += kGroupWords, b += kAmxTileSize * block.b.stepStride) {
        _tile_loadd(4, a, kCacheLineBytes);
        _tile_stream_loadd(6, b, bStride);
        _tile_dpbf16ps(0, 4, 6);
        if (Wide) _tile_stream_loadd(7, b + kAmxTileSize, bStride);
        if (Wide) _tile_dpbf16ps(1, 4, 7);
        if (Tall) _tile_loadd(5, a + kAmxTileSize * kAmxTileSize, kCacheLineBytes);
        if (Tall) _tile_dpbf16ps(2, 5, 6);
        if (Tall && Wide) _tile_dpbf16ps(3, 5, 7);
        for (int64_t i = 0; i < kPrefetchesPerGroup; ++i, stream.next += stream.stride)
            __builtin_prefetch(stream.next, 0, 2);
    }
    const MatrixView<float> acc = block.acc;
    _tile_stored(0, acc.values, acc.stride * kBytes);
    if (Wide) _tile_stored(1, acc.from(0, kAmxTileSize).values, acc.stride * kBytes);
    if (Tall) _tile_stored(2, acc.from(kAmxTileSize).values, acc.stride * kBytes);
    if (Tall && Wide) _tile_stored(3, acc.from(kAmxTileSize, kAmxTileSize).values, acc.stride * kBytes);
    compilerBarrier();
}

MANTISSA_AMX void copyEdgeTile(MatrixView<const float> from, MatrixView<float> to, int64_t rows, int64_t columns) {
    for (int64_t column = 0; column < columns; column += kAmxTileSize) {
        const __mmask16 lanes = Avx512::maskOf(std::min(kAmxTileSize, columns - column));
        for (int64_t row = 0; row < rows; ++row) {
            _mm512_mask_storeu_ps(to.from(row, column).values, lanes,
                                  _mm512_maskz_loadu_ps(lanes, from.from(row, column).values));
        }
    }
}

/// Computes a micro-tile of any size. Tile registers are loaded and stored whole, so an edge tile that fills only part
/// of one goes through a temporary buffer.
void dispatchMicroTile(GemmBlock block, Prefetcher* prefetcher) {
    const auto multiply =
        block.rows > kAmxTileSize
            ? (block.columns > kAmxTileSize ? multiplyMicroTile<true, true> : multiplyMicroTile<true, false>)
        : block.columns > kAmxTileSize ? multiplyMicroTile<false, true>
                                       : multiplyMicroTile<false, false>;
    if (block.rows % kAmxTileSize == 0 && block.columns % kAmxTileSize == 0) return multiply(block, prefetcher);
    alignas(kCacheLineBytes) thread_local std::array<float, kMicroTileSize * kMicroTileSize> values;
    const MatrixView<float> temp{values.data(), kMicroTileSize}, acc = std::exchange(block.acc, temp);
    if (block.addend.values != nullptr)
        copyEdgeTile(std::exchange(block.addend, temp.readOnly()), temp, block.rows, block.columns);
    multiply(block, prefetcher);
    copyEdgeTile(temp.readOnly(), acc, block.rows, block.columns);
}

/// Restores our tile configuration, since oneDNN's convolutions change or release it.
MANTISSA_AMX void configureTiles() {
    TileConfig current;
    _tile_storeconfig(&current);
    compilerBarrier();
    if (std::memcmp(&current, &kTileConfig, sizeof current) != 0) _tile_loadconfig(&kTileConfig);
}

}  // namespace

void multiplyWithAmx(const GemmBlock& block, Prefetcher* prefetcher) {
    configureTiles();
    Word* const packed = scratch(kAmxSlot, (block.steps + kAmxTileSize) * kMicroTileSize);
    for (int64_t row = 0; row < block.rows; row += kMicroTileSize) {
        const int64_t rows = std::min(kMicroTileSize, block.rows - row);
        packPanelA(block.a.fromRow(row), rows, block.steps, packed);
        PanelsB b = block.b;
        for (int64_t column = 0; column < block.columns; column += kMicroTileSize, b.words += b.panelStride) {
            dispatchMicroTile({PanelsA::rowMajor(packed, kAmxTileSize), b, rows, block.steps,
                               std::min(kMicroTileSize, block.columns - column), block.acc.from(row, column),
                               block.addend.from(row, column)},
                              prefetcher);
        }
    }
}

}  // namespace mantissa::cpu

#endif
