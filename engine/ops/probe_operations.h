#pragma once

// The operations that probes look through. See operations.h for the rest.

#include <bit>

#include "engine/ops/tensor.h"

namespace mantissa {

/// Counts the elements of x by exponent, and by what rounding to nearest would make of them in another format.
struct ExponentHistogram {
    /// Float32's. Those of float64 that lie beyond are counted at the ends.
    static constexpr int kLowestExponent = -149, kHighestExponent = 127;
    static constexpr int kExponents = kHighestExponent - kLowestExponent + 1;
    /// The places in `counts`, after one for each exponent. Only values that have an exponent are in the last three.
    static constexpr int kZeros = kExponents, kNotFinite = kZeros + 1, kOverflowed = kZeros + 2,
                         kSubnormal = kZeros + 3, kFlushed = kZeros + 4, kCounts = kZeros + 5;

    /// Magnitudes, each of which is the first to escape the fate before it.
    struct Limits {
        double survives, isNormal, overflows;

        static Limits of(Format format, bool flushesSubnormals);
    };

    Limits limits;
    TensorId x;
    TensorId counts;   // Integers.
    TensorId squares;  // Two figures: the sum over the finite values, and over those of them that become zero.

    /// Calls add(place) for each count that `value` is in, and adds to the sums.
    template <class Add>
    MANTISSA_PORTABLE void count(double value, double& all, double& flushed, const Add& add) const {
        const double size = value < 0 ? -value : value;
        if (size == 0 || size - size != 0) return add(size == 0 ? kZeros : kNotFinite);
        const int exponent = static_cast<int>(std::bit_cast<uint64_t>(size) >> 52U) - 1023;
        add(exponent < kLowestExponent ? 0 : exponent > kHighestExponent ? kExponents - 1 : exponent - kLowestExponent);
        all += size * size;
        if (size >= limits.overflows) add(kOverflowed);
        if (size >= limits.isNormal) return;
        add(size >= limits.survives ? kSubnormal : kFlushed);
        if (size < limits.survives) flushed += size * size;
    }
};

/// y has every so many elements of x, from the first.
struct StridedSample {
    int64_t stride;
    TensorId x, y;
};

}  // namespace mantissa
