#pragma once

// Passes that save memory by computing a tensor of the forward pass again in the backward pass. Random draws are
// counter-based, so no value changes. All must run before element-wise chains are fused.

#include <span>

#include "engine/ops/program.h"

namespace mantissa {

/// Recomputes a BatchNorm's output where the gradient of its activation needs it.
void recomputeBatchNorms(Program& program);

/// Recomputes large tensors that element-wise operations make from others that are saved anyway, if that saves many
/// millions of elements. It must run after the activations are fused.
void recomputeCheapActivations(Program& program, std::span<const TensorId> results);

/// Activation checkpointing: saves only what crosses between a few segments of the forward pass, and runs each segment
/// again when the backward pass reaches it. It does so only if the activations are large and outweigh the parameters.
void checkpointActivations(Program& program, std::span<const TensorId> results, int64_t parameters);

}  // namespace mantissa
