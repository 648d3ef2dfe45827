#pragma once

// Every loss as a formula over primitives, in the steps that Keras takes. Each step rounds to the predictions' format.

#include <functional>

#include "engine/ops/expression.h"
#include "engine/plan/loss_function.h"

namespace mantissa {

/// Like sum(), but a sum over the batch axis covers the rows of every replica.
using GlobalSum = std::function<Expr(const Expr& x, const std::vector<size_t>& axes)>;

struct LossOperands {
    Expr predictions;
    /// They have the predictions' shape, but a class index has a last axis of size 1.
    Expr targets;
    /// The axes to reduce. Only an overlap loss may have any but the last.
    std::vector<size_t> axes;
    GlobalSum globalSum;
};

/// Returns the unweighted loss of each sample. The reduced axes stay, with size 1. Throws InputError.
Expr sampleLosses(const LossFunction& loss, const LossOperands& operands);

}  // namespace mantissa
