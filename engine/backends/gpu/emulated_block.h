#pragma once

// The Block of kernels/launch_patterns.h and the Warp of kernels/tiles.h, as loops on the host.

#include <stdexcept>

#include "engine/backends/gpu/kernels/tiles.h"

namespace mantissa::gpu {

struct EmulatedWarp {
    static constexpr Index kRows = kTileSize, kColumns = kTileSize, kPacks = kPanelWidth / kPackSize;
    using Panel = std::array<std::array<uint16_t, kPanelWidth>, kTileSize>;
    using Tile = std::array<std::array<float, kColumns>, kRows>;
    using Sums = std::array<std::array<Pack<float>, kPacks>, kRows>;

    Index index;

    static Index rowOf(Index r) { return r; }
    static Index columnOf(Index c) { return c; }
    static Index packOf(Index p) { return p; }
    static bool leadsRows() { return true; }
    template <class Sum>
    static Sum sumOverRow(const Sum& value) {
        return value;
    }

    static Panel load(const HalfMatrix& matrix, Index row, Index column);
    static void addProduct(Storage storage, Tile& tile, const Panel& a, const Panel& b);
    static void addProduct(Storage storage, Sums& sums, const Tile& tile, const Panel& b);
    static void addTransposedProduct(Storage storage, Sums& sums, const Tile& tile, const Panel& b);
};

/// Sums `count` values that lie `stride` apart in the order that a GPU does: by shuffles within each warp, and then
/// warp by warp. The total replaces the first value.
template <class Sum>
void sumLikeWarps(Sum* values, Index count, Index stride) {
    const Index end = count * stride, withinWarp = std::max(kWarpSize, stride);
    for (Index offset = stride; offset < std::min(end, kWarpSize); offset *= 2) {
        for (Index i = 0; i < end; i += 2 * offset) values[i] += values[i + offset];
    }
    for (Index i = withinWarp; i < end; i += withinWarp) values[0] += values[i];
}

struct EmulatedTeam {
    Index index, size;

    template <class Work>
    void forEach(const Work& work) const {
        for (Index rank = size; rank-- > 0;) work(rank);
    }

    template <class ValueOf>
    auto sum(const ValueOf& valueOf) const {
        std::vector<decltype(valueOf(0))> values(size);
        forEach([&](Index rank) { values[rank] = valueOf(rank); });
        sumLikeWarps(values.data(), size, 1);
        return values[0];
    }
};

/// Threads, teams and warps run in reverse order, which exposes code that counts on an order.
struct EmulatedBlock {
    Index index;
    void* shared;
    Index* arrivals;

    template <class Work>
    static void forEachThread(const Work& work) {
        for (Index thread = kThreadsPerBlock; thread-- > 0;) work(thread);
    }
    template <class Work>
    static void forEachTeam(Index size, const Work& work) {
        for (Index team = kThreadsPerBlock / size; team-- > 0;) work(EmulatedTeam{team, size});
    }
    template <class Work>
    static void forEachWarp(const Work& work) {
        for (Index warp = kWarpsPerBlock; warp-- > 0;) work(EmulatedWarp{warp});
    }
    static void synchronize() {}

    template <class ValueOf, class Use>
    static void reduce(Index threads, Index stride, const ValueOf& valueOf, const Use& use) {
        std::array<decltype(valueOf(0)), kThreadsPerBlock> values{};
        forEachThread([&](Index thread) { values[thread] = valueOf(thread); });
        for (Index group = 0; group < kThreadsPerBlock; group += threads * stride) {
            for (Index first = group; first < group + stride; ++first) sumLikeWarps(&values[first], threads, stride);
        }
        forEachThread([&](Index thread) { use(thread, values[thread]); });
    }

    bool isLastToArrive(Index counter, Index blocks) const {
        if (counter >= kArrivalCounters) throw std::logic_error("a kernel has run out of arrival counters");
        arrivals[counter] = (arrivals[counter] + 1) % blocks;
        return arrivals[counter] == 0;
    }
};

}  // namespace mantissa::gpu
