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
    struct Tensor {
        In x, reference;
        double* result;
    };

    MANTISSA_PORTABLE Sum operator()(const Tensor& tensor, const PackRange& packs) const {
        Sum sum;
        packs.forEach([&](Span span) {
            const auto x = tensor.x.load<double>(span), base = tensor.reference.loadOr(span, 0.0);
            sum += sumOverLanes(span,
                                [&](Index k) { return Sum{(x[k] - base[k]) * (x[k] - base[k]), base[k] * base[k]}; });
        });
        return sum;
    }

    MANTISSA_PORTABLE void finish(const Tensor& tensor, const Sum& sum) const {
        tensor.result[0] = sum.first;
        if (tensor.reference.exists()) tensor.result[1] = sum.second;
    }
};

/// The largest magnitude in each tensor, or NaN if there is one.
template <class T>
struct AmaxKernel {
    using Sum = MaxAccumulator<T>;
    struct Tensor {
        In x;
        double* amax;
    };

    MANTISSA_PORTABLE Sum operator()(const Tensor& tensor, const PackRange& packs) const {
        Sum largest;
        packs.forEach([&](Span span) {
            const auto x = tensor.x.template load<T>(span);
            repeat<kPackSize>([&](Index k) { largest += {std::abs(x[k])}; });
        });
        return largest;
    }
    MANTISSA_PORTABLE void finish(const Tensor& tensor, const Sum& largest) const { *tensor.amax = largest.value; }
};

/// Sets `foundInf` if any tensor's amax is not finite, and copies the flag to `copy`. Each index is one check.
struct CheckFiniteKernel {
    using Sum = Index;
    static constexpr size_t kMaxChecks = 192;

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
