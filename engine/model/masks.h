#pragma once

// Making and using masks within a program. See MaskedTensor.

#include "engine/ops/operations.h"
#include "engine/ops/program.h"

namespace mantissa {

/// Returns a mask over the first `rank` axes of x, set where any element along the remaining axes differs from `value`.
/// A repeated request returns the same tensor.
TensorId notEqualMask(Program& program, TensorId x, double value, size_t rank);

/// Returns a mask that is set wherever x is not 0.
TensorId asMask(Program& program, TensorId x);

/// Returns the logical OR of the masks if `kind` is Sum, and their logical AND if it is Product. The masks broadcast to
/// `shape`, and have its rank.
TensorId combineMasks(Program& program, Combine::Kind kind, const std::vector<TensorId>& masks, const Shape& shape);

/// Returns where(mask, x, otherwise), or x itself if there is no mask.
TensorId applyMask(Program& program, TensorId mask, TensorId x, double otherwise = 0);

}  // namespace mantissa
