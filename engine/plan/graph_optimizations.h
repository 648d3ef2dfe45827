#pragma once

// Optimization passes over a program. None of them changes the values of its `results`.

#include <span>

#include "engine/model/graph.h"
#include "engine/numerics/policy.h"
#include "engine/ops/program.h"

namespace mantissa {

/// Dead code elimination: drops every operation that neither `results` nor the commit pass depends on.
void eliminateDeadCode(Program& program, std::span<const TensorId> results);

/// Folds an explicit Pad into the padding of the convolution that reads it. It runs before the gradients are derived.
void foldPaddingIntoConvs(Program& program, const Graph& graph, const LayerPolicies& policies);

/// Makes a Transpose of a Transpose read the first one's input, as between two channels_first layers. If the two
/// cancel, it becomes a plain copy. It runs after the gradients are derived, so that their sums keep their order.
void mergeTransposes(Program& program);

/// Returns how often each tensor is read, by owner. Being among the `results` counts as once.
std::vector<int> countReaders(const Program& program, std::span<const TensorId> results);

/// Fuses the addition of a bias into the MatMul just before it, if nothing else reads the product.
void fuseBiases(Program& program, std::span<const TensorId> results);

/// Fuses an activation into the operation that produces its input, if nothing else reads that input.
void fuseActivations(Program& program, std::span<const TensorId> results);

/// Moves the Amax of each gradient to just after the operation that writes it, while it is still in the cache.
void hoistGradientChecks(Program& program);

}  // namespace mantissa
