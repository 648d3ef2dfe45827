#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// The lines along the middle axis of a tensor [outer, length, inner].
struct MiddleAxis {
    Index length, inner;

    MANTISSA_PORTABLE Index offsetOf(Index line, Index position) const {
        return (line / inner * length + position) * inner + line % inner;
    }
};

/// The first largest value of each line, after multiplying by `sign`.
template <class T>
struct ExtremumKernel {
    using Sum = FirstMaximum<T>;

    T sign;
    MiddleAxis axis;
    In x;
    Out y;
    int32_t* positions;

    MANTISSA_PORTABLE Sum operator()(Index line, IndexRange indices) const {
        Sum best;
        for (const Index k : indices) best += {sign * x.get<T>(axis.offsetOf(line, k)), k};
        return best;
    }
    MANTISSA_PORTABLE void finish(Index line, const Sum& best) const {
        y.set(line, sign * best.value);
        if (positions != nullptr) positions[line] = static_cast<int32_t>(best.position);
    }
};

/// One thread sums each line, in order.
struct CumulativeSumKernel {
    bool reversed;
    Format sumFormat;
    MiddleAxis axis;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange lines) const {
        for (const Index line : lines) {
            double sum = 0;
            for (Index k = 0; k < axis.length; ++k) {
                const Index i = axis.offsetOf(line, reversed ? axis.length - 1 - k : k);
                sum += x.get<double>(i);
                if (sumFormat.bits() < 64) sum = definition::rounded(sum, sumFormat, {}, 0);
                y.set(i, sum);
            }
        }
    }
};

}  // namespace mantissa::gpu
