#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Copies a region between tensors of any strides and storage. It serves to concatenate, slice, transpose, pad and
/// crop.
template <class T>
struct StridedCopyKernel {
    struct Axis {
        Index size;
        Index fromStride, toStride;
        /// Position p of the region reads position p + shift of the source, or zero if that is outside `extent`.
        int32_t shift;
        Index extent;
    };

    std::array<Axis, kMaxRank> axes;  // The innermost first.
    Index rank;
    Index fromStart, toStart;  // A negative stride is represented by unsigned wraparound.
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            Index from = fromStart, to = toStart;
            bool inside = true;
            for (Index a = 0, rest = i; a < rank; rest /= axes[a++].size) {
                const Index position = rest % axes[a].size,
                            source = position + axes[a].shift;  // Below 0, it wraps past the extent.
                inside = inside && source < axes[a].extent;
                from += source * axes[a].fromStride;
                to += position * axes[a].toStride;
            }
            y.set(to, inside ? x.get<T>(from) : T(0));
        }
    }
};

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
