#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// The maximum of each row. Amax uses it too, with `useAbs` and the whole tensor as one row.
template <class T>
struct RowMaxKernel {
    using Sum = MaxAccumulator<T>;

    bool useAbs;
    Index width;
    In x;
    Out maxima;

    MANTISSA_PORTABLE Sum operator()(Index row, IndexRange indices) const {
        Sum largest;
        for (const Index k : indices)
            largest += {useAbs ? std::abs(x.get<T>(row * width + k)) : x.get<T>(row * width + k)};
        return largest;
    }
    MANTISSA_PORTABLE void finish(Index row, const Sum& largest) const { maxima.set(row, largest.value); }
};

/// Each row's sum of exp(x - max). In the backward pass x is the softmax's output, and the sum is of x × dy.
template <class T>
struct SoftmaxSumKernel {
    using Sum = T;

    Index width;
    In x, dy;
    const T* maxima;
    T* sums;

    MANTISSA_PORTABLE T operator()(Index row, IndexRange indices) const {
        T sum = 0;
        for (const Index k : indices) {
            const Index i = row * width + k;
            sum += dy.exists() ? x.get<T>(i) * dy.get<T>(i) : math::exp(x.get<T>(i) - maxima[row]);
        }
        return sum;
    }
    MANTISSA_PORTABLE void finish(Index row, T sum) const { sums[row] = sum; }
};

/// Writes the softmax, or the gradient of its input if there is a dy.
template <class T>
struct SoftmaxKernel {
    SoftmaxSumKernel<T> stats;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const Index row = i / stats.width;
            const T value = stats.x.template get<T>(i);
            y.set(i, stats.dy.exists() ? value * (stats.dy.template get<T>(i) - stats.sums[row])
                                       : math::exp(value - stats.maxima[row]) / stats.sums[row]);
        }
    }
};

}  // namespace mantissa::gpu
