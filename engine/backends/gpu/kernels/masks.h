#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Computes a mask, as (x != value).any(-1) does. Reduces to one output per element of the mask.
struct AnyNotEqualKernel {
    using Sum = Index;

    double value;
    Index width;
    In x;
    Out y;

    MANTISSA_PORTABLE Index operator()(Index output, IndexRange indices) const {
        Index count = 0;
        for (const Index k : indices) count += x.get<double>(output * width + k) != value ? 1 : 0;
        return count;
    }
    MANTISSA_PORTABLE void finish(Index output, Index count) const { y.set(output, count > 0 ? 1.0F : 0.0F); }
};

/// Counts the nonzero elements of a mask.
struct MaskCountKernel {
    using Sum = Index;

    const int32_t* mask;
    double* count;

    MANTISSA_PORTABLE Index operator()(Index, IndexRange indices) const {
        Index set = 0;
        for (const Index i : indices) set += mask[i] != 0 ? 1 : 0;
        return set;
    }
    MANTISSA_PORTABLE void finish(Index, Index set) const { *count = set; }
};

/// Keeps x where the mask is set and replaces it elsewhere, like masked_fill with the mask inverted.
template <class T>
struct SelectKernel {
    Select op;
    Index width;  // The elements of x under each of the mask.
    const int32_t* mask;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        const Pack<T> values = x.load<T>(at.elements);
        y.set(at.elements, Pack<T>::of([&](Index k) {
                  const bool isKept = k >= at.elements.count || mask[(at.elements.first + k) / width] != 0;
                  return isKept ? values[k] : op.maskedValue(values[k]);
              }));
    }
};

}  // namespace mantissa::gpu
