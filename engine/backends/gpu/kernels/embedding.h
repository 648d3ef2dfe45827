#pragma once

#include "engine/backends/gpu/kernels/forms.h"

namespace mantissa::gpu {

struct Ids {
    In ids;
    Index places, rows, width;

    MANTISSA_PORTABLE int64_t rowAt(Index place) const { return Gather::rowOf(ids.get<double>(place), rows); }
};

template <class T>
struct LookingUp {
    Ids of;
    In table;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            const int64_t row = of.rowAt(i / of.width);
            y.set(i, row < 0 ? std::numeric_limits<T>::quiet_NaN()
                             : table.get<T>(static_cast<Index>(row) * of.width + i % of.width));
        }
    }
};

/// Links each place to the next that names the same row, so that rows can be summed in one order, with no atomics.
struct Chaining {
    struct Link {
        Index next;
        bool isFirst;
    };

    Ids of;
    Link* links;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index place : share) {
            const int64_t row = of.rowAt(place);
            Index next = place + 1, earlier = place;
            while (next < of.places && of.rowAt(next) != row) ++next;
            while (earlier > 0 && of.rowAt(earlier - 1) != row) --earlier;
            links[place] = {next, earlier == 0 && row >= 0};
        }
    }
};

/// Writes the rows that any id names. It is launched over the elements of dy.
struct SummingChains {
    Chaining chains;
    In dy;
    Out dtable;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const Index width = chains.of.width;
        for (const Index i : share) {
            if (!chains.links[i / width].isFirst) continue;
            double sum = 0;
            for (Index place = i / width; place < chains.of.places; place = chains.links[place].next)
                sum += dy.get<double>(place * width + i % width);
            dtable.set(static_cast<Index>(chains.of.rowAt(i / width)) * width + i % width, sum);
        }
    }
};

}  // namespace mantissa::gpu
