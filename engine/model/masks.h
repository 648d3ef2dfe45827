#pragma once

// Making and using masks within a program. See Signal.

#include "engine/ops/program.h"

namespace mantissa {

/// A mask over the first `rank` axes of x, set where any element along the remaining axes differs from `value`. A
/// repeated request returns the same tensor.
TensorId maskWhereDiffers(Program& program, TensorId x, double value, size_t rank);

/// A mask that is set wherever x is not 0.
TensorId asMask(Program& program, TensorId x);

/// The logical or of the masks if `kind` is Sum, and their logical and if it is Product. The masks broadcast to
/// `shape`, and have its rank.
TensorId joinMasks(Program& program, Combine::Kind kind, const std::vector<TensorId>& masks, const Shape& shape);

/// where(mask, x, otherwise), or x itself if there is no mask.
TensorId whereSet(Program& program, TensorId mask, TensorId x, double otherwise = 0);

}  // namespace mantissa
