#pragma once

// The two launch patterns that every kernel body runs in: ForEach, a grid-stride loop, and Reduce, a tree reduction
// in a fixed order. Both run on a Block, which has an `index`, kSharedBytes of `shared` memory, and
// forEachThread(work), which ends with a barrier. A Block is a CUDA thread block on a GPU, and a loop in the emulator.

#include "engine/backends/gpu/kernels/tensor_access.h"

namespace mantissa::gpu {

inline constexpr Index kThreadsPerBlock = 256;
/// The shared memory of a block holds one Sum for each thread, and math::RowScore is the largest Sum.
inline constexpr size_t kSharedBytes = kThreadsPerBlock * sizeof(math::RowScore);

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
};

/// A grid-stride loop: calls body(indices) in each thread, so that every index below `count` goes to exactly one
/// thread.
template <class Body>
struct ForEach {
    Body body;
    Index count;

    static constexpr Index kIndicesPerThread = 4, kMaxBlocks = 8192;

    MANTISSA_PORTABLE Index blocks() const {
        const Index wanted =
            (count + kThreadsPerBlock * kIndicesPerThread - 1) / (kThreadsPerBlock * kIndicesPerThread);
        return wanted < kMaxBlocks ? wanted : kMaxBlocks;
    }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        block.forEachThread([&](Index thread) {
            body(IndexRange{block.index * kThreadsPerBlock + thread, count, blocks() * kThreadsPerBlock});
        });
    }
};

/// How `outputs` sums of `length` terms each are divided among threads and blocks. It depends only on the sizes and
/// layout, never on the GPU, so the order of summation is reproducible.
struct ReduceConfig {
    Index outputs, length;
    bool outputsAreAdjacent;     // In memory. If false, the terms of one output are adjacent.
    Index threadsPerOutput = 1;  // Within a block. A power of two.
    Index splits = 1;            // Blocks per output.

    /// `termsPerThread` is a target, not a limit.
    static ReduceConfig of(int64_t outputs, int64_t length, bool outputsAreAdjacent, Index termsPerThread = 8) {
        constexpr Index kWarp = 32, kEnoughBlocks = 1024;
        ReduceConfig config{static_cast<Index>(outputs), static_cast<Index>(length), outputsAreAdjacent};
        const Index outputsPerBlock = outputsAreAdjacent ? std::bit_ceil(std::min(config.outputs, kWarp)) : 1;
        config.threadsPerOutput = std::bit_ceil(
            std::min((config.length + termsPerThread - 1) / termsPerThread, kThreadsPerBlock / outputsPerBlock));
        config.splits = std::clamp<Index>(config.length / config.threadsPerOutput / termsPerThread, 1,
                                          std::max<Index>(1, kEnoughBlocks / std::max<Index>(1, config.blocks())));
        return config;
    }

    MANTISSA_PORTABLE Index outputsPerBlock() const { return kThreadsPerBlock / threadsPerOutput; }
    MANTISSA_PORTABLE Index blocks() const { return (outputs + outputsPerBlock() - 1) / outputsPerBlock() * splits; }
};

/// Sums body(output, indices) over an output's threads, and passes the total to body.finish(output, total). Where an
/// output is split over blocks, each block's total goes to `partials` instead, and a second launch sums those.
template <class Body>
struct Reduce {
    using Sum = typename Body::Sum;
    static_assert(sizeof(Sum) * kThreadsPerBlock <= kSharedBytes);

    Body body;
    ReduceConfig config;
    Sum* partials = nullptr;
    bool isSecondPass = false;

    Index blocks() const { return config.blocks(); }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        Sum* const sums = static_cast<Sum*>(block.shared);
        const Index threadsPerOutput = config.threadsPerOutput, outputsPerBlock = config.outputsPerBlock(),
                    split = block.index % config.splits;
        const Index threadStride = config.outputsAreAdjacent ? outputsPerBlock : 1;  // Between threads of one output.
        const auto rankOf = [&](Index thread) { return thread / threadStride % threadsPerOutput; };
        const auto outputOf = [&](Index thread) {
            return block.index / config.splits * outputsPerBlock +
                   (config.outputsAreAdjacent ? thread % outputsPerBlock : thread / threadsPerOutput);
        };
        block.forEachThread([&](Index thread) {
            const IndexRange indices{split * threadsPerOutput + rankOf(thread), config.length,
                                     threadsPerOutput * config.splits};
            const Index output = outputOf(thread);
            sums[thread] = output >= config.outputs ? Sum{}
                           : isSecondPass           ? sumOfPartials(output, indices)
                                                    : body(output, indices);
        });
        for (Index half = threadsPerOutput / 2; half > 0; half /= 2) {
            block.forEachThread([&](Index thread) {
                if (rankOf(thread) < half) sums[thread] += sums[thread + half * threadStride];
            });
        }
        block.forEachThread([&](Index thread) {
            const Index output = outputOf(thread);
            if (rankOf(thread) != 0 || output >= config.outputs) return;
            if (config.splits == 1) return body.finish(output, sums[thread]);
            partials[split * config.outputs + output] = sums[thread];
        });
    }

    MANTISSA_PORTABLE Sum sumOfPartials(Index output, IndexRange indices) const {
        Sum sum{};
        for (const Index split : indices) sum += partials[split * config.outputs + output];
        return sum;
    }
};

/// Two sums that are reduced together.
template <class T>
struct SumPair {
    T first = 0, second = 0;

    MANTISSA_PORTABLE void operator+=(const SumPair& other) {
        first += other.first;
        second += other.second;
    }
};

using math::MaxAccumulator;

}  // namespace mantissa::gpu
