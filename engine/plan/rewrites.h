#pragma once

// Changes to a program that change none of the values in `results`.

#include <span>

#include "engine/model/graph.h"
#include "engine/numerics/policy.h"
#include "engine/ops/program.h"

namespace mantissa {

/// Drops every operation that neither `results` nor the commit depends on.
void removeUnused(Program& program, std::span<const TensorId> results);

/// Has a convolution pad its own image, in place of reading a padded copy. It comes before the gradients are derived.
void absorbPadding(Program& program, const Graph& graph, const LayerPolicies& policies);

/// Works a normalisation out again where the gradient of its activation needs it, so that it need not be kept.
void renormalizeForGradients(Program& program);

/// The same for large operands of weights' gradients, where a model keeps many millions of their elements. It comes
/// last.
void recomputeLargeOperands(Program& program);

/// Folds an activation into the operation before it, where nothing else reads what lies between them.
void fuseActivations(Program& program, std::span<const TensorId> results);

}  // namespace mantissa
