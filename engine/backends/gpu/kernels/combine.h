#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// The number of terms that one launch can take. A longer Combine is folded in several launches.
inline constexpr size_t kMaxTerms = 4;

/// The kept or the reduced axes of a Combine, the innermost first.
struct CombinedAxes {
    Index rank = 0;
    std::array<Index, kMaxRank> sizes{};
    std::array<std::array<Index, kMaxRank>, kMaxTerms> strides{};  // By term.

    MANTISSA_PORTABLE Index offsetOf(Index term, Index index) const {
        Index offset = 0;
        for (Index a = 0; a + 1 < rank; index /= sizes[a++]) offset += index % sizes[a] * strides[term][a];
        return rank == 0 ? 0 : offset + index * strides[term][rank - 1];
    }
};

/// A weighted sum or a product of broadcast terms, summed over the `reduced` axes. One output per element of y.
template <class T>
struct CombineKernel {
    using Sum = T;

    bool isProduct;
    Index count;
    std::array<In, kMaxTerms> terms;
    std::array<T, kMaxTerms> weights;
    CombinedAxes kept, reduced;
    Out y;

    MANTISSA_PORTABLE T operator()(Index output, IndexRange indices) const {
        T sum = 0;
        for (const Index k : indices) {
            T combined = isProduct ? 1 : 0;
            for (Index t = 0; t < count; ++t) {
                const T value = terms[t].template get<T>(kept.offsetOf(t, output) + reduced.offsetOf(t, k));
                combined = isProduct ? combined * value : combined + weights[t] * value;
            }
            sum += combined;
        }
        return sum;
    }
    MANTISSA_PORTABLE void finish(Index output, T sum) const { y.set(output, sum); }
};

}  // namespace mantissa::gpu
