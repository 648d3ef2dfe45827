#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// The first pass of an ExponentHistogram. Each of `parts` counts its elements in a private histogram, which avoids
/// atomics.
struct PartialHistogramsKernel {
    using Sum = SumPair<double>;

    ExponentHistogram op;
    Index size, parts;
    In x;
    int32_t* histograms;  // [ExponentHistogram::kCounts, parts]
    double* sumOfSquares;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange indices) const {
        Sum sum;
        for (const Index part : indices) {
            for (Index bin = 0; bin < ExponentHistogram::kCounts; ++bin) histograms[bin * parts + part] = 0;
            for (const Index i : IndexRange{part, size, parts})
                op.count(x.get<double>(i), sum.first, sum.second, [&](Index bin) { ++histograms[bin * parts + part]; });
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index, const Sum& sum) const {
        sumOfSquares[0] = sum.first;
        sumOfSquares[1] = sum.second;
    }
};

/// The second pass, which sums the partial histograms. One output per bin.
struct MergeHistogramsKernel {
    using Sum = int32_t;

    Index parts;
    const int32_t* histograms;
    int32_t* counts;

    MANTISSA_PORTABLE Sum operator()(Index bin, IndexRange indices) const {
        Sum sum = 0;
        for (const Index part : indices) sum += histograms[bin * parts + part];
        return sum;
    }
    MANTISSA_PORTABLE void finish(Index bin, Sum sum) const { counts[bin] = sum; }
};

template <class T>
struct StridedSampleKernel {
    StridedSample op;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) y.set(i, x.get<T>(static_cast<Index>(op.sourceOf(i))));
    }
};

}  // namespace mantissa::gpu
