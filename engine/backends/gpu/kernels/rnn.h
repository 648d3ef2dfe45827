#pragma once

#include "engine/backends/gpu/kernels/forms.h"
#include "engine/ops/math/cells.h"

namespace mantissa::gpu {

/// One unit of a row. Its larger methods are called from many places, and inlining them all would take minutes.
template <class T>
struct UnitLane {
    const Out* tensors;
    const Out* carrier;
    const StepScalars* now;
    Index unit;

    MANTISSA_PORTABLE bool isSet(TensorId mask, int64_t index) const {
        return tensors[mask].in().template get<float>(index) != 0;
    }
    MANTISSA_PORTABLE const StepScalars& scalars(TensorId) const { return *now; }

    template <class Body>
    MANTISSA_PORTABLE void each(const Body& body) const {
        body(unit);
    }
    MANTISSA_PORTABLE void load(TensorId id, int64_t first, T* to) const {
        to[unit] = id == kNoTensor ? 0 : tensors[id].in().template get<T>(first + unit);
    }
    MANTISSA_PORTABLE void store(TensorId id, int64_t first, const T* from) const {
        if (id != kNoTensor) put(tensors[id], first + unit, from[unit]);
    }
    MANTISSA_PORTABLE void round(T* x, RandomKey key) const { x[unit] = carrier->rounded(x[unit], key.bits32(unit)); }
    MANTISSA_PORTABLE void activate(const ElementFunction& function, T* x, T* slope) const {
        through(function, x + unit, slope + unit);
    }

private:
    [[gnu::noinline]] MANTISSA_PORTABLE static void put(const Out& tensor, Index index, T value) {
        tensor.set(index, value);
    }
    [[gnu::noinline]] MANTISSA_PORTABLE static void through(const ElementFunction& function, T* x, T* slope) {
        math::withCurve<T>(function, [&](const auto& curve) {
            *slope = curve.gradient(*x, 1);
            *x = curve.value(*x);
        });
    }
};

/// One phase of a recurrence, with a thread for each unit of each row.
template <class T, class Op>
struct Sweeping {
    static constexpr int64_t kArrays = math::kKeptArrays + math::kSpareArrays;

    RnnSchedule<Op> schedule;
    std::array<Out, RnnSchedule<Op>::kMostTensors> tensors;
    Out carrier;
    const StepScalars* now;
    T* arrays;
    Phase phase = Phase::Begin;
    int64_t step = 0;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const auto units = static_cast<Index>(schedule.units);
        for (const Index i : share) {
            if (i >= schedule.rows * units) return;
            T* const kept = arrays + i / units * kArrays * units;
            math::runPhase<T>(schedule, UnitLane<T>{tensors.data(), &carrier, now, i % units}, phase,
                              {i / units, step, kept, kept + math::kKeptArrays * units});
        }
    }
};

}  // namespace mantissa::gpu
