#pragma once

// The Block of launch_patterns.h and the Warp of tiles.h, as each thread of a GPU runs them. `Thread` stands for CUDA's
// intrinsics, so that a test can run this code too. It has these static functions:
//
//   index()                        threadIdx.x
//   shuffleXor(lanes, word, bits)  __shfl_xor_sync
//   synchronize(flag)              __syncthreads_or
//   arrive(counter, blocks)        atomicInc between two fences, and whether it was the last
//   transposed(pair)               movmatrix
//   multiplyAdd(...)               mma.m16n8k16

#include "engine/backends/gpu/kernels/tiles.h"

namespace mantissa::gpu {

inline constexpr unsigned kWholeWarp = ~0U;

/// Sums over the lanes whose numbers differ in the bits from `first` up to `end`. All of them receive the same total.
template <class Thread, class Sum>
MANTISSA_INLINE Sum sumByShuffles(Sum value, Index first, Index end, unsigned lanes = kWholeWarp) {
    constexpr Index kWords = sizeof(Sum) / sizeof(uint32_t);
    for (Index offset = first; offset < end; offset *= 2) {
        auto words = std::bit_cast<std::array<uint32_t, kWords>>(value);
        repeat<kWords>([&](Index w) { words[w] = Thread::shuffleXor(lanes, words[w], offset); });
        value += std::bit_cast<Sum>(words);
    }
    return value;
}

/// Its matrices lie as mma.m16n8k16 wants them, with four threads to a row, but for the order of a Panel's columns. A
/// thread holds eight consecutive ones, which it loads at once. That order cancels out of a · bᵀ, and carries over to
/// the columns of Sums.
template <class Thread>
struct SimtWarp {
    static constexpr Index kRows = 2, kColumns = 4, kPacks = 1;
    using Panel = std::array<Vector, kRows>;
    using Tile = std::array<std::array<float, kColumns>, kRows>;
    using Sums = std::array<std::array<Pack<float>, kPacks>, kRows>;
    using Fragment = std::array<uint32_t, 4>;

    Index index = Thread::index() / kWarpSize, lane = Thread::index() % kWarpSize;

    MANTISSA_INLINE Index rowOf(Index r) const { return lane / 4 + 8 * r; }
    MANTISSA_INLINE Index columnOf(Index c) const { return c / 2 * 8 + lane % 4 * 2 + c % 2; }
    MANTISSA_INLINE Index packOf(Index) const { return lane % 4; }
    MANTISSA_INLINE bool leadsRows() const { return lane % 4 == 0; }
    template <class Sum>
    MANTISSA_INLINE Sum sumOverRow(const Sum& value) const {
        return sumByShuffles<Thread>(value, 1, 4);
    }

    MANTISSA_INLINE Panel load(const HalfMatrix& matrix, Index row, Index column) const {
        Panel panel{};
        const Index first = column + packOf(0) * kPackSize;
        repeat<kRows>([&](Index r) {
            if (row + rowOf(r) < matrix.rows && first < matrix.columns)
                panel[r] =
                    *reinterpret_cast<const Vector*>(matrix.address + (row + rowOf(r)) * matrix.rowStride + first);
        });
        return panel;
    }

    MANTISSA_INLINE static void addProduct(Storage storage, Tile& tile, const Panel& a, const Panel& b) {
        repeat<4>([&](Index i) {
            const Index w = i / 2 * 2, half = i % 2;
            Thread::multiplyAdd(storage, {a[0].words[w], a[1].words[w], a[0].words[w + 1], a[1].words[w + 1]},
                                b[half].words[w], b[half].words[w + 1], &tile[0][2 * half], &tile[1][2 * half]);
        });
    }

    MANTISSA_INLINE static void addProduct(Storage storage, Sums& sums, const Tile& tile, const Panel& b) {
        addProduct(storage, sums, fragmentOf(storage, tile), b);
    }

    MANTISSA_INLINE static void addTransposedProduct(Storage storage, Sums& sums, const Tile& tile, const Panel& b) {
        const Fragment a = fragmentOf(storage, tile);
        addProduct(storage, sums,
                   Fragment{Thread::transposed(a[0]), Thread::transposed(a[2]), Thread::transposed(a[1]),
                            Thread::transposed(a[3])},
                   b);
    }

private:
    MANTISSA_INLINE static Fragment fragmentOf(Storage storage, const Tile& tile) {
        const auto pair = [&](Index r, Index c) { return packHalves(storage, tile[r][c], tile[r][c + 1]); };
        return {pair(0, 0), pair(1, 0), pair(0, 2), pair(1, 2)};
    }

    MANTISSA_INLINE static void addProduct(Storage storage, Sums& sums, const Fragment& a, const Panel& b) {
        repeat<4>([&](Index w) {
            Thread::multiplyAdd(storage, a, Thread::transposed(b[0].words[w]), Thread::transposed(b[1].words[w]),
                                &sums[0][0][2 * w], &sums[1][0][2 * w]);
        });
    }
};

/// A part of a warp, a warp, or the whole block.
template <class Thread, size_t SharedBytes>
struct SimtTeam {
    Index index, size;
    void* shared;

    template <class Work>
    MANTISSA_INLINE void forEach(const Work& work) const {
        work(Thread::index() & (size - 1));
    }

    template <class ValueOf>
    MANTISSA_INLINE auto sum(const ValueOf& valueOf) const {
        using Sum = decltype(valueOf(0));
        static_assert(sizeof(Sum) * kWarpsPerBlock <= SharedBytes);
        const unsigned lanes = size >= kWarpSize ? kWholeWarp : ((1U << size) - 1) << (index * size % kWarpSize);
        Sum total =
            sumByShuffles<Thread>(valueOf(Thread::index() & (size - 1)), 1, size < kWarpSize ? size : kWarpSize, lanes);
        if (size <= kWarpSize) return total;
        Sum* const ofWarps = static_cast<Sum*>(shared);
        if (Thread::index() % kWarpSize == 0) ofWarps[Thread::index() / kWarpSize] = total;
        Thread::synchronize();
        total = ofWarps[0];
        for (Index warp = 1; warp < kWarpsPerBlock; ++warp) total += ofWarps[warp];
        Thread::synchronize();
        return total;
    }
};

template <class Thread, size_t SharedBytes>
struct SimtBlock {
    Index index;
    void* shared;
    Index* arrivals;

    template <class Work>
    MANTISSA_INLINE void forEachThread(const Work& work) const {
        work(Thread::index());
    }
    template <class Work>
    MANTISSA_INLINE void forEachTeam(Index size, const Work& work) const {
        work(SimtTeam<Thread, SharedBytes>{Thread::index() / size, size, shared});
    }
    template <class Work>
    MANTISSA_INLINE void forEachWarp(const Work& work) const {
        work(SimtWarp<Thread>{});
    }
    MANTISSA_INLINE void synchronize() const { Thread::synchronize(); }

    /// A second call must be parted from the first by a barrier, such as isLastToArrive().
    template <class ValueOf, class Use>
    MANTISSA_INLINE void reduce(Index threads, Index stride, const ValueOf& valueOf, const Use& use) const {
        using Sum = decltype(valueOf(0));
        const Index thread = Thread::index(), end = threads * stride,
                    withinWarp = stride > kWarpSize ? stride : kWarpSize;
        Sum total = sumByShuffles<Thread>(valueOf(thread), stride, end < kWarpSize ? end : kWarpSize);
        if (end > withinWarp) {
            Sum* const totals = static_cast<Sum*>(shared);
            if ((thread & (withinWarp - 1)) < stride) totals[thread] = total;
            Thread::synchronize();
            const bool leads = (thread & (end - 1)) < stride;
            for (Index offset = withinWarp; leads && offset < end; offset += withinWarp)
                total += totals[thread + offset];
        }
        use(thread, total);
    }

    MANTISSA_INLINE bool isLastToArrive(Index counter, Index blocks) const {
        Thread::synchronize();
        return Thread::synchronize(Thread::index() == 0 && Thread::arrive(arrivals + counter, blocks));
    }
};

}  // namespace mantissa::gpu
