#pragma once

#include "engine/ops/math/elementary_functions.h"
#include "engine/support/host_device.h"

namespace mantissa {

/// The loss l1 Σ|x| + l2 Σx².
struct Regularizer {
    double l1 = 0;
    double l2 = 0;

    bool operator==(const Regularizer&) const = default;
};

namespace math {

/// Returns one element's contribution to the loss.
MANTISSA_PORTABLE inline double penalty(const Regularizer& regularizer, double x) {
    return gatedMultiply(regularizer.l1, std::abs(x)) + gatedMultiply(regularizer.l2, x * x);
}

template <class T>
MANTISSA_PORTABLE T penaltyGradient(T l1, T l2, T x) {
    return (x > 0 ? l1 : (x < 0 ? -l1 : T(0))) + gatedMultiply(2 * l2, x);
}

}  // namespace math
}  // namespace mantissa
