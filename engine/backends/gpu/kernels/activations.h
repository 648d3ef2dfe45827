#pragma once

#include "engine/backends/gpu/kernels/tensor_access.h"

namespace mantissa::gpu {

template <class T>
MANTISSA_OUT_OF_LINE Pack<T> activated(const ElementFunction& function, Pack<T> x) {
    math::withEvaluator<T>(
        function, [&](const auto& evaluator) { forEachLane<T>([&](Index k) { x[k] = evaluator.value(x[k]); }); });
    return x;
}

template <class T>
MANTISSA_OUT_OF_LINE Pack<T> activationGradient(const ElementFunction& function, Pack<T> x, Pack<T> dy) {
    math::withEvaluator<T>(function, [&](const auto& evaluator) {
        forEachLane<T>([&](Index k) { dy[k] = evaluator.gradient(x[k], dy[k]); });
    });
    return dy;
}

/// Stores values through a fused activation. They are rounded before the activation as well as after it.
template <class T>
MANTISSA_INLINE void setActivated(const Out& y, const ElementFunction& activation, Span span, const Pack<T>& values) {
    y.set(span, activation.isIdentity() ? values : activated(activation, y.rounded(values)));
}

}  // namespace mantissa::gpu
