#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Unscales a gradient and adds it to the optional accumulator.
template <class T>
struct AccumulateGradientKernel {
    const StepScalars* stepScalars;
    In gradient, accumulator;
    Out y;
    StepRounder round;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const auto scale = static_cast<T>(round(stepScalars->lossScale));
        for (const Index i : indices) y.set(i, round(gradient.get<T>(i) / scale) + accumulator.getOr(i, T(0)));
    }
};

/// Applies the optimizer's step to a variable and its slots. It is a reduction only so that it can count lost updates.
template <class T>
struct OptimizerUpdateKernel {
    /// The number of nonzero updates, and how many of them were lost to rounding.
    using Sum = SumPair<Index>;

    Update op;
    const StepScalars* stepScalars;
    const double* sumOfSquares;
    In gradient;
    Out variable, firstSlot, secondSlot, thirdSlot, compensation;
    UpdateTally* tally;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange indices) const {
        Sum counts;
        math::withOptimizer<T>(op.context(*stepScalars),
                               [&](const auto& optimizer) { counts = this->update(optimizer, indices); });
        return counts;
    }

    template <class Optimizer>
    MANTISSA_PORTABLE Sum update(const Optimizer& optimizer, IndexRange indices) const {
        const StepScalars scalars = *stepScalars;
        const math::UpdateStep<T> step = op.step<T>(scalars, sumOfSquares == nullptr ? 0 : *sumOfSquares);
        const RandomKey variableKey = op.noiseKey(scalars, 0), firstKey = op.noiseKey(scalars, 1),
                        secondKey = op.noiseKey(scalars, 2), thirdKey = op.noiseKey(scalars, 3);
        const StepRounder& round = op.arithmetic.round;
        Sum counts;
        for (const Index i : indices) {
            const T weight = variable.in().get<T>(i), stored = gradient.get<T>(i);
            T first = firstSlot.in().getOr(i, T(0)), second = secondSlot.in().getOr(i, T(0)),
              third = thirdSlot.in().getOr(i, T(0));
            const T change = optimizer.update(round, step.unscaleAndClip(round, stored), first, second, third);
            const T compensated = change + compensation.in().getOr(i, T(0));
            const T updated = variable.set(i, step.apply(round, weight, compensated), variableKey.bits32(i));
            if (compensation.exists()) compensation.set(i, step.compensation(weight, compensated, updated));
            if (firstSlot.exists()) firstSlot.set(i, first, firstKey.bits32(i));
            if (secondSlot.exists()) secondSlot.set(i, second, secondKey.bits32(i));
            if (thirdSlot.exists()) thirdSlot.set(i, third, thirdKey.bits32(i));
            if (step.isNonZero(weight, change, stored)) counts += {1, updated == weight ? 1U : 0U};
        }
        return counts;
    }

    MANTISSA_PORTABLE void finish(Index, const Sum& counts) const {
        if (tally != nullptr) *tally = {static_cast<double>(counts.first), static_cast<double>(counts.second)};
    }
};

}  // namespace mantissa::gpu
