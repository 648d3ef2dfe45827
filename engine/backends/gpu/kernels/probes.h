#pragma once

#include "engine/backends/gpu/kernels/forms.h"

namespace mantissa::gpu {

/// Each of `parts` counts its own elements in a table of its own, so that no count needs an atomic operation.
struct Tabulating {
    using Sum = Two<double>;

    ExponentHistogram op;
    Index size, parts;
    In x;
    int32_t* tables;  // [ExponentHistogram::kCounts, parts]
    double* squares;

    MANTISSA_PORTABLE Sum operator()(Index, Share share) const {
        Sum sum;
        for (const Index part : share) {
            for (Index place = 0; place < ExponentHistogram::kCounts; ++place) tables[place * parts + part] = 0;
            for (const Index i : Share{part, size, parts})
                op.count(x.get<double>(i), sum.first, sum.second, [&](Index place) { ++tables[place * parts + part]; });
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index, const Sum& sum) const {
        squares[0] = sum.first;
        squares[1] = sum.second;
    }
};

struct SummingTables {
    using Sum = int32_t;

    Index parts;
    const int32_t* tables;
    int32_t* counts;

    MANTISSA_PORTABLE Sum operator()(Index place, Share share) const {
        Sum sum = 0;
        for (const Index part : share) sum += tables[place * parts + part];
        return sum;
    }
    MANTISSA_PORTABLE void finish(Index place, Sum sum) const { counts[place] = sum; }
};

template <class T>
struct Picking {
    Index stride;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) y.set(i, x.get<T>(i * stride));
    }
};

}  // namespace mantissa::gpu
