#pragma once

// Optimization passes for programs that a GPU runs.

#include <span>

#include "engine/ops/program.h"

namespace mantissa {

/// Moves the forward pass's casts of the `given` tensors, such as weights, to its start, where one launch does them
/// all. It is for training, which keeps those casts until the backward pass in any case.
void hoistCasts(Program& program, std::span<const TensorId> given);

/// Stores FP8, MX and NVFP4 operands in bfloat16, so that their products run on tensor cores. That format holds an
/// element times its block's scale exactly, down to 2^-126. A scale that a whole tensor shares is taken out, and
/// multiplies the product's float32 sums, as it does in hardware.
void storeScaledOperandsInBfloat16(Program& program, std::span<const TensorId> results);

}  // namespace mantissa
