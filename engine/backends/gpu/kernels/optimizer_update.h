#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// One line, whose terms are the rows. A loss that is a mean over elements takes each of those for a row.
template <class T>
struct LossKernel {
    using Sum = math::RowScore;

    Loss op;
    const StepScalars* stepScalars;
    RowMask rows;
    Index width, targetWidth;
    In x, target;
    T *predictions, *targets, *gradients;  // Room for every row, in the form that math::scoreRow() takes.
    Sum* score;
    Out dx;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange indices) const {
        const auto factor = static_cast<T>(op.weight * stepScalars->lossScale / rows.validRowCount());
        Sum total;
        for (const Index row : indices) {
            const Index first = row * width, firstTarget = row * targetWidth;
            if (!rows.isValid(row)) {
                for (Index i = first; dx.exists() && i < first + width; ++i) dx.set(i, T(0));
                continue;
            }
            for (Index i = first; i < first + width; ++i) predictions[i] = x.get<T>(i);
            for (Index i = firstTarget; i < firstTarget + targetWidth; ++i) targets[i] = target.get<T>(i);
            total +=
                math::scoreRow<T>(op.function, {predictions + first, targets + firstTarget, gradients + first, width});
            for (Index i = first; dx.exists() && i < first + width; ++i) dx.set(i, gradients[i] * factor);
        }
        return total;
    }
    MANTISSA_PORTABLE void finish(Index, const Sum& total) const { *score = total.mean(rows.rows); }
};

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

/// ‖x - reference‖², and ‖reference‖² if there is one. In double, as the squares of floats overflow.
struct SquareSumKernel {
    using Sum = SumPair<double>;

    In x, reference;
    bool accumulates;  // To what the first figure holds.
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

template <class T>
struct AccumulateGradientKernel {
    const StepScalars* stepScalars;
    In gradient, accumulator;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const auto scale = static_cast<T>(stepScalars->lossScale);
        for (const Index i : indices) y.set(i, gradient.get<T>(i) / scale + accumulator.getOr(i, T(0)));
    }
};

template <class T>
struct OptimizerUpdateKernel {
    /// The updates that were attempted, and those that were lost.
    using Sum = SumPair<Index>;

    Update op;
    const StepScalars* stepScalars;
    const double* sumOfSquares;
    In gradient;
    Out variable, firstSlot, secondSlot, thirdSlot, compensation;
    UpdateTally* tally;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange indices) const {
        Sum counts;
        math::withOptimizer<T>(op.rule, stepScalars->learningRate, stepScalars->iteration,
                               [&](const auto& optimizer) { counts = this->update(optimizer, indices); });
        return counts;
    }

    template <class Optimizer>
    MANTISSA_PORTABLE Sum update(const Optimizer& optimizer, IndexRange indices) const {
        const StepScalars scalars = *stepScalars;
        const math::UpdateStep<T> step = op.step<T>(scalars, sumOfSquares == nullptr ? 0 : *sumOfSquares);
        const RandomKey variableKey = op.noiseKey(scalars, 0), firstKey = op.noiseKey(scalars, 1),
                        secondKey = op.noiseKey(scalars, 2), thirdKey = op.noiseKey(scalars, 3);
        Sum counts;
        for (const Index i : indices) {
            const T weight = variable.in().get<T>(i), stored = gradient.get<T>(i);
            T first = firstSlot.in().getOr(i, T(0)), second = secondSlot.in().getOr(i, T(0)),
              third = thirdSlot.in().getOr(i, T(0));
            const T change = optimizer.update(step.unscaleAndClip(stored), first, second, third);
            const T compensated = change + compensation.in().getOr(i, T(0));
            const T updated = variable.set(i, step.apply(weight, compensated), variableKey.bits32(i));
            if (compensation.exists()) compensation.set(i, step.compensation(weight, compensated, updated));
            if (firstSlot.exists()) firstSlot.set(i, first, firstKey.bits32(i));
            if (secondSlot.exists()) secondSlot.set(i, second, secondKey.bits32(i));
            if (thirdSlot.exists()) thirdSlot.set(i, third, thirdKey.bits32(i));
            if (step.isNonZero(weight, change)) counts += {1, updated == weight ? 1U : 0U};
        }
        return counts;
    }

    MANTISSA_PORTABLE void finish(Index, const Sum& counts) const {
        if (tally != nullptr) *tally = {static_cast<double>(counts.first), static_cast<double>(counts.second)};
    }
};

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
