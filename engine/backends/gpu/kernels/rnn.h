#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"
#include "engine/ops/math/rnn_cells.h"

namespace mantissa::gpu {

/// Gives the shared cell code in ops/math access to one unit of one row. The larger methods are noinline because they
/// have many callers, and inlining them all would take minutes to compile.
template <class T>
struct UnitLane {
    const Out* tensors;
    const Out *stateRounding, *stepRounding;
    const StepScalars* stepScalars;
    Index unit;

    MANTISSA_PORTABLE bool isSet(TensorId mask, int64_t index) const {
        return tensors[mask].in().template get<float>(index) != 0;
    }
    MANTISSA_PORTABLE const StepScalars& scalars(TensorId) const { return *stepScalars; }

    template <class Body>
    MANTISSA_PORTABLE void each(const Body& body) const {
        body(unit);
    }
    MANTISSA_PORTABLE void load(TensorId id, int64_t first, T* to) const {
        to[unit] = id == kNoTensor ? 0 : tensors[id].in().template get<T>(first + unit);
    }
    MANTISSA_PORTABLE void store(TensorId id, int64_t first, const T* from) const {
        if (id != kNoTensor) storeElement(tensors[id], first + unit, from[unit]);
    }
    MANTISSA_PORTABLE void round(T* x, RandomKey key) const {
        x[unit] = stateRounding->rounded(x[unit], key.bits32(unit));
    }
    MANTISSA_PORTABLE void roundToNearest(T* x) const { x[unit] = nearest(*stepRounding, x[unit]); }
    MANTISSA_PORTABLE void apply(const ElementFunction& function, T* x) const {
        T unused = 0;
        valueAndDerivative(function, x + unit, &unused);
    }
    MANTISSA_PORTABLE void activate(const ElementFunction& function, T* x, T* derivative) const {
        valueAndDerivative(function, x + unit, derivative + unit);
    }

private:
    [[gnu::noinline]] MANTISSA_PORTABLE static T nearest(const Out& rounding, T value) {
        return rounding.rounded(value);
    }
    [[gnu::noinline]] MANTISSA_PORTABLE static void storeElement(const Out& tensor, Index index, T value) {
        tensor.set(index, value);
    }
    [[gnu::noinline]] MANTISSA_PORTABLE static void valueAndDerivative(const ElementFunction& function, T* x,
                                                                       T* derivative) {
        math::withEvaluator<T>(function, [&](const auto& evaluator) {
            *derivative = evaluator.gradient(*x, 1);
            *x = evaluator.value(*x);
        });
    }
};

/// The element-wise work of one phase of an RNN's time step, with a thread for each unit of each row.
template <class T, class Op>
struct RnnPhaseKernel {
    static constexpr int64_t kArrays = math::kStateArrays + math::kScratchArrays;

    RnnSchedule<Op> schedule;
    std::array<Out, RnnSchedule<Op>::kMaxTensors> tensors;
    Out stateRounding, stepRounding;  // By the recurrence's rule, and to nearest.
    const StepScalars* stepScalars;
    T* arrays;
    RnnPhase phase = RnnPhase::Begin;
    int64_t step = 0;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const auto units = static_cast<Index>(schedule.units);
        for (const Index i : indices) {
            if (i >= schedule.rows * units) return;
            T* const persistent = arrays + i / units * kArrays * units;
            math::runPhase<T>(schedule,
                              UnitLane<T>{tensors.data(), &stateRounding, &stepRounding, stepScalars, i % units}, phase,
                              {i / units, step, persistent, persistent + math::kStateArrays * units});
        }
    }
};

}  // namespace mantissa::gpu
