#pragma once

#include "engine/backends/gpu/kernels/forms.h"

namespace mantissa::gpu {

/// A line is a row. The largest magnitude of all of x is that of one long row.
template <class T>
struct RowMaxKernel {
    using Sum = Largest<T>;

    bool ofMagnitudes;
    Index width;
    In x;
    Out tops;

    MANTISSA_PORTABLE Sum operator()(Index row, Share share) const {
        Sum top;
        for (const Index k : share)
            top += {ofMagnitudes ? std::abs(x.get<T>(row * width + k)) : x.get<T>(row * width + k)};
        return top;
    }
    MANTISSA_PORTABLE void finish(Index row, const Sum& top) const { tops.set(row, top.value); }
};

/// Each row's sum of exp(x - top), or in the backward pass of x dy.
template <class T>
struct SoftmaxSums {
    using Sum = T;

    Index width;
    In x, dy;
    const T* tops;
    T* sums;

    MANTISSA_PORTABLE T operator()(Index row, Share share) const {
        T sum = 0;
        for (const Index k : share) {
            const Index i = row * width + k;
            sum += dy.exists() ? x.get<T>(i) * dy.get<T>(i) : math::exp(x.get<T>(i) - tops[row]);
        }
        return sum;
    }
    MANTISSA_PORTABLE void finish(Index row, T sum) const { sums[row] = sum; }
};

template <class T>
struct Softmaxing {
    SoftmaxSums<T> of;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            const Index row = i / of.width;
            const T value = of.x.template get<T>(i);
            y.set(i, of.dy.exists() ? value * (of.dy.template get<T>(i) - of.sums[row])
                                    : math::exp(value - of.tops[row]) / of.sums[row]);
        }
    }
};

}  // namespace mantissa::gpu
