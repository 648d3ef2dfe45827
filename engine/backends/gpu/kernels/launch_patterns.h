#pragma once

// The launch patterns that kernel bodies run in. Each runs on a Block, which is a CUDA thread block on a GPU
// (simt_block.h) and a set of loops in the emulator (emulated_block.h). A Block has:
//
//   index, shared                          its number, and the pattern's kSharedBytes of shared memory
//   forEachThread(work)                    calls work(thread)
//   synchronize()                          a barrier, after which threads may read what others wrote to `shared`
//   reduce(threads, stride, valueOf, use)  sums valueOf(thread) over groups of `threads` threads that lie `stride`
//                                          apart, and calls use(thread, total). The total is right in a group's first.
//   forEachTeam(size, work)                calls work(team) for groups of consecutive threads. A team has an `index`,
//                                          forEach(work(rank)), and sum(valueOf(rank)), which all its threads receive.
//   forEachWarp(work)                      calls work(warp). See tiles.h.
//   isLastToArrive(counter, blocks)        whether the other blocks that use this counter have all got here. If so,
//                                          what they wrote can be read.
//
// The order of every sum depends only on sizes, never on the GPU or on timing, so results repeat bit for bit.

#include "engine/backends/gpu/kernels/tensor_access.h"

namespace mantissa::gpu {

inline constexpr Index kWarpSize = 32, kWarpsPerBlock = 8, kThreadsPerBlock = kWarpSize * kWarpsPerBlock;
/// The number of counters that isLastToArrive() has.
inline constexpr Index kArrivalCounters = 1024;

/// The indices that one thread handles: from `first` up to but not including `last`, by `step`.
struct IndexRange {
    Index first, last, step;

    struct Iterator {
        Index at, step;

        MANTISSA_PORTABLE Index operator*() const { return at; }
        MANTISSA_PORTABLE void operator++() { at += step; }
        MANTISSA_PORTABLE bool operator!=(const Iterator& end) const { return at < end.at; }
    };

    MANTISSA_PORTABLE Iterator begin() const { return {first, step}; }
    MANTISSA_PORTABLE Iterator end() const { return {last, step}; }
    MANTISSA_PORTABLE bool isEmpty() const { return first >= last; }
};

/// A grid-stride loop: calls body(indices) in each thread, so that every index below `count` goes to exactly one
/// thread.
template <class Body>
struct ForEach {
    static constexpr size_t kSharedBytes = 0;
    static constexpr Index kMaxBlocks = 8192;

    Body body;
    Index count;

    MANTISSA_PORTABLE Index blocks() const {
        return ceilDiv(count, kThreadsPerBlock) < kMaxBlocks ? ceilDiv(count, kThreadsPerBlock) : kMaxBlocks;
    }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        block.forEachThread([&](Index thread) {
            const IndexRange indices{block.index * kThreadsPerBlock + thread, count, blocks() * kThreadsPerBlock};
            if (!indices.isEmpty()) body(indices);
        });
    }
};

/// One pack of a matrix: its row, its place in that row, and its place in the whole.
struct PackPosition {
    Index row;
    Span columns, elements;

    MANTISSA_PORTABLE static PackPosition inRow(Index row, Index pack, Index width) {
        const Span columns = Span::ofPack(pack, width);
        return {row, columns, columns + row * width};
    }
    /// Packs are numbered row by row, and none spans two rows.
    MANTISSA_PORTABLE static PackPosition of(Index pack, Index width) {
        const Index packsPerRow = ceilDiv(width, kPackSize);
        return inRow(pack / packsPerRow, pack % packsPerRow, width);
    }
};

/// Calls body(position) for each pack of a matrix, with a thread for each.
template <class Body>
struct ForEachPack {
    static constexpr size_t kSharedBytes = 0;

    Body body;
    Index rows, width;

    MANTISSA_PORTABLE Index packs() const { return rows * ceilDiv(width, kPackSize); }
    Index blocks() const { return ceilDiv(packs(), kThreadsPerBlock); }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        block.forEachThread([&](Index thread) {
            const Index pack = block.index * kThreadsPerBlock + thread;
            if (pack < packs()) body(PackPosition::of(pack, width));
        });
    }
};

/// The threads that share one row. They all run the body's code, and divide the row's packs among them in each pass.
template <class Team>
struct RowTeam {
    const Team& team;
    Index size, index, width;

    /// Returns the sum of sumOf(position) over the row.
    template <class SumOf>
    MANTISSA_PORTABLE auto sum(const SumOf& sumOf) const {
        return team.sum([&](Index rank) {
            decltype(sumOf(PackPosition{})) total{};
            for (const Index pack : packsOf(rank)) total += sumOf(PackPosition::inRow(index, pack, width));
            return total;
        });
    }
    template <class Work>
    MANTISSA_PORTABLE void forEach(const Work& work) const {
        team.forEach([&](Index rank) {
            for (const Index pack : packsOf(rank)) work(PackPosition::inRow(index, pack, width));
        });
    }
    /// Has just one of the threads call `work`.
    template <class Work>
    MANTISSA_PORTABLE void once(const Work& work) const {
        team.forEach([&](Index rank) {
            if (rank == 0) work();
        });
    }

    MANTISSA_PORTABLE IndexRange packsOf(Index rank) const { return {rank, ceilDiv(width, kPackSize), size}; }
};

/// Calls body(row) with a RowTeam for each row of a matrix: a part of a warp, a warp, or for a long row a whole block.
template <class Body>
struct ForEachRow {
    static constexpr size_t kLargestSum = 32, kSharedBytes = kWarpsPerBlock * kLargestSum;

    Body body;
    Index rows, width;
    Index teamSize = width > 4 * kWarpSize* kPackSize ? kThreadsPerBlock
                                                      : std::min(kWarpSize, std::bit_ceil(ceilDiv(width, kPackSize)));

    Index blocks() const { return ceilDiv(rows, kThreadsPerBlock / teamSize); }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        block.forEachTeam(teamSize, [&]<class Team>(const Team& team) {
            const Index row = block.index * (kThreadsPerBlock / teamSize) + team.index;
            if (row < rows) body(RowTeam<Team>{team, teamSize, row, width});
        });
    }
};

/// How `outputs` sums of `length` terms each are divided among threads and blocks.
struct ReduceConfig {
    Index outputs, length;
    bool outputsAreAdjacent;     // In memory. If false, the terms of one output are adjacent.
    Index threadsPerOutput = 1;  // Within a block. A power of two.
    Index splits = 1;            // Blocks per output.

    /// `termsPerThread` is a target, not a limit.
    static ReduceConfig of(int64_t outputs, int64_t length, bool outputsAreAdjacent, Index termsPerThread = 4) {
        constexpr Index kMinAdjacentOutputs = 8, kMaxPartialsPerThread = 8;
        ReduceConfig config{static_cast<Index>(outputs), static_cast<Index>(length), outputsAreAdjacent};
        const Index outputsPerBlock =
            outputsAreAdjacent ? std::bit_ceil(std::min(config.outputs, kMinAdjacentOutputs)) : 1;
        config.threadsPerOutput =
            std::bit_ceil(std::min(ceilDiv(config.length, termsPerThread), kThreadsPerBlock / outputsPerBlock));
        const Index mostSplits = std::min(kArrivalCounters / std::max<Index>(1, config.blocks()),
                                          kMaxPartialsPerThread * config.threadsPerOutput);
        config.splits =
            std::max<Index>(1, std::min(config.length / config.threadsPerOutput / termsPerThread, mostSplits));
        return config;
    }

    MANTISSA_PORTABLE Index outputsPerBlock() const { return kThreadsPerBlock / threadsPerOutput; }
    MANTISSA_PORTABLE Index blocks() const { return ceilDiv(outputs, outputsPerBlock()) * splits; }
};

/// Sums body(output, indices) over an output's threads, and passes the total to body.finish(output, total). Where an
/// output is split over blocks, each block's total goes to `partials`, and the last block to finish sums those.
template <class Body>
struct Reduce {
    using Sum = typename Body::Sum;
    static constexpr size_t kSharedBytes = kThreadsPerBlock * sizeof(Sum);

    Body body;
    ReduceConfig config;
    Sum* partials = nullptr;

    Index blocks() const { return config.blocks(); }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        const Index threads = config.threadsPerOutput, outputsPerBlock = config.outputsPerBlock(),
                    group = block.index / config.splits, split = block.index % config.splits,
                    stride = config.outputsAreAdjacent ? outputsPerBlock : 1;
        const auto rankOf = [&](Index thread) { return thread / stride % threads; };
        const auto outputOf = [&](Index thread) {
            return group * outputsPerBlock + (config.outputsAreAdjacent ? thread % outputsPerBlock : thread / threads);
        };
        for (bool sumsPartials = false;; sumsPartials = true) {
            const bool finishes = sumsPartials || config.splits == 1;
            const auto valueOf = [&](Index thread) {
                const Index output = outputOf(thread), rank = rankOf(thread);
                Sum sum{};
                if (output >= config.outputs) return sum;
                if (!sumsPartials)
                    return body(output, {split * threads + rank, config.length, threads * config.splits});
                for (const Index other : IndexRange{rank, config.splits, threads})
                    sum += partials[other * config.outputs + output];
                return sum;
            };
            block.reduce(threads, stride, valueOf, [&](Index thread, const Sum& total) {
                const Index output = outputOf(thread);
                if (rankOf(thread) != 0 || output >= config.outputs) return;
                if (finishes) return body.finish(output, total);
                partials[split * config.outputs + output] = total;
            });
            if (finishes || !block.isLastToArrive(group, config.splits)) return;
        }
    }
};

/// The packs of a tensor that one thread handles.
struct PackRange {
    IndexRange packs;
    Index size;

    template <class Work>
    MANTISSA_INLINE void forEach(const Work& work) const {
        for (const Index pack : packs) work(Span::ofPack(pack, size));
    }
};

/// Works on many tensors in one launch, as PyTorch's multi_tensor_apply does. It calls body(tensor, packs) in each
/// thread. Unless `partials` is null, the total of what those return goes to body.finish(tensor, total).
template <class Body>
struct MultiTensor {
    using Tensor = typename Body::Tensor;
    using Sum = typename Body::Sum;
    static constexpr size_t kSharedBytes = kThreadsPerBlock * sizeof(Sum);
    static constexpr Index kMaxTensors = 112, kMaxBlocks = 2048;  // The second is for each tensor.

    Body body;
    Sum* partials = nullptr;  // One for each block.
    Index count = 0;
    std::array<Index, kMaxTensors> sizes{};
    std::array<Index, kMaxTensors + 1> firstBlocks{};
    std::array<Tensor, kMaxTensors> tensors{};

    void add(const Tensor& tensor, Index size) {
        constexpr Index kPacksPerThread = 2;
        tensors.at(count) = tensor;
        sizes.at(count) = size;
        firstBlocks.at(count + 1) =
            blocks() + std::clamp<Index>(ceilDiv(size, kThreadsPerBlock * kPacksPerThread * kPackSize), 1, kMaxBlocks);
        ++count;
    }
    Index blocks() const { return firstBlocks.at(count); }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        Index t = 0;
        for (Index step = std::bit_floor(kMaxTensors); step > 0; step /= 2)
            t += t + step < count && firstBlocks[t + step] <= block.index ? step : 0;
        const Index first = firstBlocks[t], splits = firstBlocks[t + 1] - first;
        const auto valueOf = [&](Index thread) {
            const IndexRange packs{(block.index - first) * kThreadsPerBlock + thread, ceilDiv(sizes[t], kPackSize),
                                   splits * kThreadsPerBlock};
            return packs.isEmpty() ? Sum{} : body(tensors[t], PackRange{packs, sizes[t]});
        };
        block.reduce(partials == nullptr ? 1 : kThreadsPerBlock, 1, valueOf, [&](Index thread, const Sum& total) {
            if (thread != 0 || partials == nullptr) return;
            if (splits == 1) return body.finish(tensors[t], total);
            partials[block.index] = total;
        });
        if (partials == nullptr || splits == 1 || !block.isLastToArrive(t, splits)) return;
        const auto partialsOf = [&](Index thread) {
            Sum sum{};
            for (const Index split : IndexRange{thread, splits, kThreadsPerBlock}) sum += partials[first + split];
            return sum;
        };
        block.reduce(kThreadsPerBlock, 1, partialsOf, [&](Index thread, const Sum& total) {
            if (thread == 0) body.finish(tensors[t], total);
        });
    }
};

/// Two sums that are reduced together.
template <class T>
struct SumPair {
    T first{}, second{};

    MANTISSA_INLINE void operator+=(const SumPair& other) {
        first += other.first;
        second += other.second;
    }
};

using math::MaxAccumulator;

/// A reduction to the first largest value, and its position. NaN is the largest.
template <class T>
struct FirstMaximum {
    T value = -std::numeric_limits<T>::infinity();
    Index position = ~Index{0};

    MANTISSA_INLINE void operator+=(const FirstMaximum& other) {
        const bool ties = !math::isNewMax(value, other.value) && other.position < position;
        if (math::isNewMax(other.value, value) || ties) *this = other;
    }
};

}  // namespace mantissa::gpu
