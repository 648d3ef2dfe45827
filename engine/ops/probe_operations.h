#pragma once

// The operations that probes measure tensors with. See operations.h for the rest.

#include <bit>

#include "engine/ops/tensor.h"

namespace mantissa {

/// Counts the elements of x by exponent, and counts those that would overflow, become subnormal or become zero if they
/// were rounded to nearest in another format.
struct ExponentHistogram {
    /// The range of float32's exponents. A float64 value outside it is counted in the first or last bin.
    static constexpr int kLowestExponent = -149, kHighestExponent = 127;
    static constexpr int kExponents = kHighestExponent - kLowestExponent + 1;
    /// The indices in `counts` that follow the exponents' bins. The last three count only finite values other than
    /// zero.
    static constexpr int kZeros = kExponents, kNotFinite = kZeros + 1, kOverflowed = kZeros + 2,
                         kSubnormal = kZeros + 3, kFlushed = kZeros + 4, kCounts = kZeros + 5;

    /// The smallest magnitudes that round, in the other format, to a non-zero value, to a normal value, and past its
    /// range.
    struct Limits {
        double minNonZero, minNormal, minOverflow;

        static Limits of(Format format, bool flushesSubnormals);
    };

    Limits limits;
    TensorId x;
    TensorId counts;  // Integers.
    /// Two host scalars: the sum over the finite values, and the sum over the values that round to zero.
    TensorId sumOfSquares;

    /// Calls add(index) for each bin that `value` belongs in, and adds its square to the sums.
    template <class Add>
    MANTISSA_PORTABLE void count(double value, double& all, double& flushed, const Add& add) const {
        const double size = value < 0 ? -value : value;
        if (size == 0 || size - size != 0) return add(size == 0 ? kZeros : kNotFinite);
        const int exponent = static_cast<int>(std::bit_cast<uint64_t>(size) >> 52U) - 1023;
        add(exponent < kLowestExponent ? 0 : exponent > kHighestExponent ? kExponents - 1 : exponent - kLowestExponent);
        all += size * size;
        if (size >= limits.minOverflow) add(kOverflowed);
        if (size >= limits.minNormal) return;
        add(size >= limits.minNonZero ? kSubnormal : kFlushed);
        if (size < limits.minNonZero) flushed += size * size;
    }
};

/// Copies runs of consecutive elements that start `stride` apart: y[i] = x[i / run * stride + i % run], with x
/// flattened.
struct StridedSample {
    int64_t stride;
    TensorId x, y;
    int64_t run = 1;

    MANTISSA_PORTABLE int64_t sourceOf(int64_t i) const { return i / run * stride + i % run; }
};

}  // namespace mantissa
