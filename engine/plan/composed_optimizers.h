#pragma once

// The parts of an update that need more than one element at a time, written as array operations. They are Keras's
// operations in Keras's order, and each rounds to the format of its operands.

#include "engine/ops/expression.h"
#include "engine/ops/math/optimizer_rule.h"

namespace mantissa {

/// The inputs to one variable's update.
struct UpdateOperands {
    Expr weights;             // In the format that the update is computed in.
    Expr gradient;            // Unscaled and clipped. It may be wider than the weights.
    Expr learningRate;        // In at least float32.
    Expr iteration;           // The updates so far, in float64.
    std::vector<Expr> slots;  // In the order of slotsOf().
};

struct ComposedUpdate {
    Expr change;  // What is added to the weights, after their decay.
    std::vector<Expr> slots;
};

/// Emits the update of an optimizer for which OptimizerRule::isComposed().
ComposedUpdate composeUpdate(const OptimizerRule& rule, const UpdateOperands& operands);

/// Clips the gradients of all the variables. Without `normsOverflow`, norms are taken in float64.
std::vector<Expr> clipGradients(const OptimizerRule& rule, std::vector<Expr> gradients, bool normsOverflow);

/// Returns the new moving average of the weights, in their format. The first one is the weights themselves.
Expr averageWeights(const WeightAveraging& averaging, const Expr& weights, const Expr& average, const Expr& iteration);

}  // namespace mantissa
