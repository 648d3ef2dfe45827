#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// `count` ids into an embedding table [rows, width].
struct EmbeddingIds {
    In ids;
    Index count, rows, width;

    MANTISSA_PORTABLE int64_t rowAt(Index position) const { return Gather::rowOf(ids.get<double>(position), rows); }
};

/// An embedding lookup. An id outside the table gives NaN.
template <class T>
struct GatherKernel {
    EmbeddingIds lookup;
    In table;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const int64_t row = lookup.rowAt(i / lookup.width);
            y.set(i, row < 0 ? std::numeric_limits<T>::quiet_NaN()
                             : table.get<T>(static_cast<Index>(row) * lookup.width + i % lookup.width));
        }
    }
};

/// Links each position to the next one with the same id, so that a row's gradient can be summed in a fixed order,
/// without atomics.
struct LinkEqualIdsKernel {
    struct Link {
        Index next;
        bool isFirst;
    };

    EmbeddingIds lookup;
    Link* links;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index position : indices) {
            const int64_t row = lookup.rowAt(position);
            Index next = position + 1, earlier = position;
            while (next < lookup.count && lookup.rowAt(next) != row) ++next;
            while (earlier > 0 && lookup.rowAt(earlier - 1) != row) --earlier;
            links[position] = {next, earlier == 0 && row >= 0};
        }
    }
};

/// It is launched over the elements of `updates`, and writes only the rows that an id refers to.
struct ScatterAddKernel {
    LinkEqualIdsKernel linker;
    Format sumFormat;
    In updates;
    Out table;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const Index width = linker.lookup.width;
        for (const Index i : indices) {
            if (!linker.links[i / width].isFirst) continue;
            double sum = 0;
            for (Index position = i / width; position < linker.lookup.count; position = linker.links[position].next) {
                sum += updates.get<double>(position * width + i % width);
                if (sumFormat.bits() < 64) sum = definition::rounded(sum, sumFormat, {}, 0);
            }
            table.set(static_cast<Index>(linker.lookup.rowAt(i / width)) * width + i % width, sum);
        }
    }
};

}  // namespace mantissa::gpu
