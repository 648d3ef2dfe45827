#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Computes an L1 and L2 regularizer's loss, and optionally its gradient times the loss scale.
template <class T>
struct PenaltyKernel {
    using Sum = double;

    Regularizer regularizer;
    const StepScalars* stepScalars;
    In x;
    Out y, dx;

    MANTISSA_PORTABLE double operator()(Index, IndexRange indices) const {
        const auto l1 = static_cast<T>(regularizer.l1 * stepScalars->lossScale),
                   l2 = static_cast<T>(regularizer.l2 * stepScalars->lossScale);
        double total = 0;
        for (const Index i : indices) {
            total += math::penalty(regularizer, x.get<double>(i));
            if (dx.exists()) dx.set(i, math::penaltyGradient(l1, l2, x.get<T>(i)));
        }
        return total;
    }
    MANTISSA_PORTABLE void finish(Index, double total) const { y.set(0, total); }
};

/// Writes ‖x - reference‖² to result[0], and ‖reference‖² to result[1] if there is a reference. It sums in double,
/// since the square of a float can overflow.
struct SquareSumKernel {
    using Sum = SumPair<double>;

    In x, reference;
    bool accumulates;  // Whether to add to result[0], and not overwrite it.
    double* result;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange indices) const {
        Sum sum;
        for (const Index i : indices) {
            const double base = reference.getOr(i, 0.0), difference = x.get<double>(i) - base;
            sum += {difference * difference, base * base};
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index, const Sum& sum) const {
        result[0] = (accumulates ? result[0] : 0) + sum.first;
        if (reference.exists()) result[1] = sum.second;
    }
};

/// Sets `foundInf` if any tensor's amax is not finite, and copies the flag to `copy`. Each index is one check.
struct CheckFiniteKernel {
    using Sum = Index;
    static constexpr size_t kMaxChecks = 96;  // A kernel's arguments may take 4 KiB.

    std::array<FiniteCheck, kMaxChecks> checks;
    std::array<const double*, kMaxChecks> amaxes;
    const StepScalars* stepScalars;
    double *foundInf, *copy;

    MANTISSA_PORTABLE Index operator()(Index, IndexRange indices) const {
        Index failures = 0;
        for (const Index i : indices) failures += checks[i].holds(*amaxes[i], stepScalars->lossScale) ? 0 : 1;
        return failures;
    }

    MANTISSA_PORTABLE void finish(Index, Index failures) const {
        if (failures > 0) *foundInf = 1;
        *copy = *foundInf;
    }
};

}  // namespace mantissa::gpu
