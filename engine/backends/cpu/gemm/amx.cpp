// Registers 0 to 3 hold a square of sums, 4 and 5 its rows of the left operand, and 6 and 7 its columns of the right.

#include "engine/backends/cpu/gemm/amx.h"

#ifdef __x86_64__

#include <atomic>
#include <utility>

#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/cpu/scratch.h"

#define MANTISSA_AMX [[gnu::target("avx512f,amx-tile,amx-bf16")]]

namespace mantissa::cpu {
namespace {

constexpr int64_t kSquare = 2 * kAmxSide, kGroupWords = kSquare * kAmxSide, kBytes = sizeof(Word);

struct alignas(kLineBytes) Configuration {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved{};
    std::array<uint16_t, 16> rowBytes{64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr Configuration kConfiguration;

/// GCC does not know that AMX's loads read memory.
void keepInOrder() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
}

/// Lays a strip out as [group of steps, row, step], filled up with zeros.
MANTISSA_AMX void packStrip(const Strips& strip, int64_t rows, int64_t steps, Word* room) {
    for (int64_t row = 0; row < (rows > kAmxSide ? kSquare : kAmxSide); ++row) {
        const Word* const from = strip.words + std::min(row, rows - 1) * strip.row;
        Word* to = room + row * kAmxSide;
        int64_t step = 0;
        for (; step + kAmxSide <= steps; step += kAmxSide, to += kGroupWords)
            _mm512_store_ps(to, _mm512_loadu_ps(from + step));
        if (step < steps) _mm512_store_ps(to, _mm512_maskz_loadu_ps(Avx512::maskOf(steps - step), from + step));
    }
}

/// The quarters of a square that are asked for, from the addend if there is one.
template <bool Tall, bool Wide>
MANTISSA_AMX void sumSquare(const Block& block, Prefetcher* fetcher) {
    constexpr int64_t kFetchesInAGroup = 8;
    const int64_t groups = (block.steps + kAmxSide - 1) / kAmxSide, rightStride = block.right.step * kBytes;
    Fetch fetch = fetcher == nullptr || fetcher->isDone() ? Fetch{reinterpret_cast<const std::byte*>(&block), 0}
                                                          : fetcher->next(groups * kFetchesInAGroup);
    keepInOrder();
    if (const Rows<const float> addend = block.addend; addend.values != nullptr) {
        _tile_loadd(0, addend.values, addend.stride * kBytes);
        if (Wide) _tile_loadd(1, addend.from(0, kAmxSide).values, addend.stride * kBytes);
        if (Tall) _tile_loadd(2, addend.from(kAmxSide).values, addend.stride * kBytes);
        if (Tall && Wide) _tile_loadd(3, addend.from(kAmxSide, kAmxSide).values, addend.stride * kBytes);
    } else {
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
    }
    const Word *left = block.left.words, *right = block.right.words;
    for (int64_t group = 0; group < groups; ++group, left += kGroupWords, right += kAmxSide * block.right.step) {
        _tile_loadd(4, left, kLineBytes);
        _tile_stream_loadd(6, right, rightStride);
        _tile_dpbf16ps(0, 4, 6);
        if (Wide) _tile_stream_loadd(7, right + kAmxSide, rightStride);
        if (Wide) _tile_dpbf16ps(1, 4, 7);
        if (Tall) _tile_loadd(5, left + kAmxSide * kAmxSide, kLineBytes);
        if (Tall) _tile_dpbf16ps(2, 5, 6);
        if (Tall && Wide) _tile_dpbf16ps(3, 5, 7);
        for (int64_t i = 0; i < kFetchesInAGroup; ++i, fetch.next += fetch.stride) __builtin_prefetch(fetch.next, 0, 2);
    }
    const Rows<float> sums = block.sums;
    _tile_stored(0, sums.values, sums.stride * kBytes);
    if (Wide) _tile_stored(1, sums.from(0, kAmxSide).values, sums.stride * kBytes);
    if (Tall) _tile_stored(2, sums.from(kAmxSide).values, sums.stride * kBytes);
    if (Tall && Wide) _tile_stored(3, sums.from(kAmxSide, kAmxSide).values, sums.stride * kBytes);
    keepInOrder();
}

MANTISSA_AMX void copyCorner(Rows<const float> from, Rows<float> to, int64_t rows, int64_t columns) {
    for (int64_t column = 0; column < columns; column += kAmxSide) {
        const __mmask16 lanes = Avx512::maskOf(std::min(kAmxSide, columns - column));
        for (int64_t row = 0; row < rows; ++row) {
            _mm512_mask_storeu_ps(to.from(row, column).values, lanes,
                                  _mm512_maskz_loadu_ps(lanes, from.from(row, column).values));
        }
    }
}

/// Registers move whole, so sums that fill only a part of one go by way of a spare square.
void sumCorner(Block block, Prefetcher* fetcher) {
    const auto sum = block.rows > kAmxSide ? (block.columns > kAmxSide ? sumSquare<true, true> : sumSquare<true, false>)
                     : block.columns > kAmxSide ? sumSquare<false, true>
                                                : sumSquare<false, false>;
    if (block.rows % kAmxSide == 0 && block.columns % kAmxSide == 0) return sum(block, fetcher);
    alignas(kLineBytes) thread_local std::array<float, kSquare * kSquare> values;
    const Rows<float> spare{values.data(), kSquare}, sums = std::exchange(block.sums, spare);
    if (block.addend.values != nullptr)
        copyCorner(std::exchange(block.addend, spare.readOnly()), spare, block.rows, block.columns);
    sum(block, fetcher);
    copyCorner(spare.readOnly(), sums, block.rows, block.columns);
}

/// oneDNN's convolutions leave the registers in shapes of their own, or released.
MANTISSA_AMX void configure() {
    Configuration present;
    _tile_storeconfig(&present);
    keepInOrder();
    if (std::memcmp(&present, &kConfiguration, sizeof present) != 0) _tile_loadconfig(&kConfiguration);
}

}  // namespace

void multiplyByAmx(const Block& block, Prefetcher* fetcher) {
    configure();
    Word* const packed = scratch(kAmxSlot, (block.steps + kAmxSide) * kSquare);
    for (int64_t row = 0; row < block.rows; row += kSquare) {
        const int64_t rows = std::min(kSquare, block.rows - row);
        packStrip(block.left.fromRow(row), rows, block.steps, packed);
        Panels right = block.right;
        for (int64_t column = 0; column < block.columns; column += kSquare, right.words += right.panel) {
            sumCorner(
                {Strips::byRows(packed, kAmxSide), right, rows, block.steps, std::min(kSquare, block.columns - column),
                 block.sums.from(row, column), block.addend.from(row, column)},
                fetcher);
        }
    }
}

}  // namespace mantissa::cpu

#endif
