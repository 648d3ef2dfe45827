#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// `count` ids into an embedding table [rows, width].
struct EmbeddingIds {
    In ids;
    Index count, rows, width;

    MANTISSA_PORTABLE int64_t rowAt(Index position) const { return Gather::rowOf(ids.get<double>(position), rows); }
};

/// An embedding lookup, with a row for each id. An id outside the table gives NaN.
template <class T>
struct GatherKernel {
    EmbeddingIds lookup;
    In table;
    Out y;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        const int64_t row = lookup.rowAt(at.row);
        y.set(at.elements, row < 0 ? Pack<T>::filled(std::numeric_limits<T>::quiet_NaN())
                                   : table.load<T>(at.columns + static_cast<Index>(row) * lookup.width));
    }
};

/// A table row in the high half, and the position of an id that names it in the low half.
using IdKey = uint64_t;

/// Returns the index of the first key in the sorted range that is not below `key`.
template <class KeyAt>
MANTISSA_INLINE Index lowerBound(Index first, Index last, IdKey key, const KeyAt& keyAt) {
    while (first < last) {
        const Index middle = first + (last - first) / 2;
        const bool isBelow = keyAt(middle) < key;
        first = isBelow ? middle + 1 : first;
        last = isBelow ? last : middle;
    }
    return first;
}

/// One pass of a merge sort of the ids, which lets a row's gradient be summed in a fixed order, without atomics. It
/// merges kWays sorted runs at a time: a key's new place is the number of keys below it in those runs.
struct MergeIdsKernel {
    using Sum = Index;
    static constexpr Index kWays = 64;

    EmbeddingIds lookup;
    Index runLength;
    const IdKey* from;  // Null in the first pass, whose runs are single ids.
    IdKey* to;

    MANTISSA_PORTABLE IdKey keyAt(Index i) const {
        return from != nullptr ? from[i] : static_cast<IdKey>(lookup.rowAt(i)) << 32U | i;
    }
    MANTISSA_PORTABLE Index firstRunOf(Index i) const { return i / runLength / kWays * kWays; }

    MANTISSA_PORTABLE Index operator()(Index i, IndexRange ways) const {
        Index below = 0;
        for (const Index way : ways) {
            if (firstRunOf(i) + way >= ceilDiv(lookup.count, runLength)) break;
            const Index first = (firstRunOf(i) + way) * runLength,
                        last = lookup.count - first < runLength ? lookup.count : first + runLength;
            below += lowerBound(first, last, keyAt(i), [&](Index other) { return keyAt(other); }) - first;
        }
        return below;
    }
    MANTISSA_PORTABLE void finish(Index i, Index below) const { to[firstRunOf(i) * runLength + below] = keyAt(i); }
};

/// Sums the updates of each row of the table, with one output for each of its packs. An output's threads take turns at
/// the row's updates, however many there are. Partial sums that are rounded need a single thread.
struct ScatterAddKernel {
    using Sum = Pack<double>;

    EmbeddingIds lookup;
    const IdKey* sorted;
    Rounder roundSum;
    bool roundsSums;
    In updates;
    Out table;

    MANTISSA_PORTABLE Sum operator()(Index pack, IndexRange turns) const {
        const auto at = PackPosition::of(pack, lookup.width);
        const Index first = lowerBound(0, lookup.count, IdKey{at.row} << 32U, [&](Index i) { return sorted[i]; });
        Sum sum{};
        for (Index i = first + turns.first; i < lookup.count && sorted[i] >> 32U == at.row; i += turns.step) {
            sum += updates.load<double>(at.columns + static_cast<Index>(sorted[i]) * lookup.width);
            if (roundsSums) sum = roundSum(sum);
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index pack, const Sum& sum) const {
        // Most rows of a large table have no update, and rounding a double is slow.
        const bool isZero = sumOverLanes({0, kPackSize}, [&](Index k) { return sum[k] == 0 ? 0 : 1; }) == 0;
        table.put(PackPosition::of(pack, lookup.width).elements, isZero ? sum : table.rounded(sum));
    }
};

}  // namespace mantissa::gpu
