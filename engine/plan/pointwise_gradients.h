#pragma once

// The derivatives of the element-wise primitives and of reductions, written as further primitives.

#include "engine/model/frameworks/framework_rules.h"
#include "engine/ops/operations.h"

namespace mantissa {

/// Whether any gradient flows from the function's result back to that operand.
bool isDifferentiable(PointwiseFunction function, size_t operand);

// Each of these returns the gradient of an input, in the shape of the operation's loop. They compute in the type of dy.

Expr pointwiseGradient(const Pointwise& op, size_t operand, const Expr& dy, const GradientRules& rules);
/// Returns nothing unless the function's slope can be had from its output.
std::optional<Expr> gradientFromOutput(const Map& op, const Expr& dy);
/// The values that tie share the gradient.
Expr extremumGradient(const Extremum& op, const Expr& dy);

}  // namespace mantissa
