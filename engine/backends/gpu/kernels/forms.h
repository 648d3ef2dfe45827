#pragma once

// The two forms that every kernel takes. A Block has an `index`, kSharedBytes of `shared` memory, and
// inEachThread(work), which ends with a barrier. A GPU gives it threads, and the host a loop.

#include "engine/backends/gpu/kernels/tensor_access.h"

namespace mantissa::gpu {

inline constexpr Index kThreads = 256;  // In a block.
inline constexpr size_t kSharedBytes = kThreads * sizeof(math::RowScore);

/// One thread's indices.
struct Share {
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

/// Calls body(share) in each thread, so that every index below `count` is in one share.
template <class Body>
struct ForEach {
    Body body;
    Index count;

    static constexpr Index kEach = 4, kMostBlocks = 8192;

    MANTISSA_PORTABLE Index blocks() const {
        const Index wanted = (count + kThreads * kEach - 1) / (kThreads * kEach);
        return wanted < kMostBlocks ? wanted : kMostBlocks;
    }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        block.inEachThread(
            [&](Index thread) { body(Share{block.index * kThreads + thread, count, blocks() * kThreads}); });
    }
};

/// How `lines` sums of `length` terms are dealt out. It depends on nothing else, so neither does their order.
struct Tiling {
    Index lines, length;
    bool linesAreNeighbours;  // In memory. Else the terms of one line are.
    Index along = 1;          // A block's threads for one line: a power of two.
    Index splits = 1;         // Blocks for one line.

    /// Gives a thread about `each` terms.
    static Tiling of(int64_t lines, int64_t length, bool linesAreNeighbours, Index each = 8) {
        constexpr Index kWarp = 32, kEnoughBlocks = 1024;
        Tiling tiling{static_cast<Index>(lines), static_cast<Index>(length), linesAreNeighbours};
        const Index across = linesAreNeighbours ? std::bit_ceil(std::min(tiling.lines, kWarp)) : 1;
        tiling.along = std::bit_ceil(std::min((tiling.length + each - 1) / each, kThreads / across));
        tiling.splits = std::clamp<Index>(tiling.length / tiling.along / each, 1,
                                          std::max<Index>(1, kEnoughBlocks / std::max<Index>(1, tiling.blocks())));
        return tiling;
    }

    MANTISSA_PORTABLE Index across() const { return kThreads / along; }
    MANTISSA_PORTABLE Index blocks() const { return (lines + across() - 1) / across() * splits; }
};

/// Adds up body(line, share) over a line's threads, and gives the total to body.finish(line, total). Where lines are
/// split, the totals go to `parts` instead, and a second launch with `ofParts` adds up those.
template <class Body>
struct Reduce {
    using Sum = typename Body::Sum;
    static_assert(sizeof(Sum) * kThreads <= kSharedBytes);

    Body body;
    Tiling tiling;
    Sum* parts = nullptr;
    bool ofParts = false;

    Index blocks() const { return tiling.blocks(); }

    template <class Block>
    MANTISSA_PORTABLE void run(const Block& block) const {
        Sum* const sums = static_cast<Sum*>(block.shared);
        const Index along = tiling.along, across = tiling.across(), split = block.index % tiling.splits;
        const Index apart = tiling.linesAreNeighbours ? across : 1;  // From a thread to the next of its line.
        const auto placeOf = [&](Index thread) { return thread / apart % along; };
        const auto lineOf = [&](Index thread) {
            return block.index / tiling.splits * across +
                   (tiling.linesAreNeighbours ? thread % across : thread / along);
        };
        block.inEachThread([&](Index thread) {
            const Share share{split * along + placeOf(thread), tiling.length, along * tiling.splits};
            const Index line = lineOf(thread);
            sums[thread] = line >= tiling.lines ? Sum{} : ofParts ? sumOfParts(line, share) : body(line, share);
        });
        for (Index half = along / 2; half > 0; half /= 2) {
            block.inEachThread([&](Index thread) {
                if (placeOf(thread) < half) sums[thread] += sums[thread + half * apart];
            });
        }
        block.inEachThread([&](Index thread) {
            const Index line = lineOf(thread);
            if (placeOf(thread) != 0 || line >= tiling.lines) return;
            if (tiling.splits == 1) return body.finish(line, sums[thread]);
            parts[split * tiling.lines + line] = sums[thread];
        });
    }

    MANTISSA_PORTABLE Sum sumOfParts(Index line, Share share) const {
        Sum sum{};
        for (const Index split : share) sum += parts[split * tiling.lines + line];
        return sum;
    }
};

template <class T>
struct Two {
    T first = 0, second = 0;

    MANTISSA_PORTABLE void operator+=(const Two& other) {
        first += other.first;
        second += other.second;
    }
};

using math::Largest;

}  // namespace mantissa::gpu
