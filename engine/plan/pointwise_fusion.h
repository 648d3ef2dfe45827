#pragma once

#include <span>

#include "engine/ops/program.h"

namespace mantissa {

/// Merges chains of element-wise operations into FusedPointwise loops, with every rounding kept. An intermediate value
/// is stored only if something outside its chain reads it, or if it is among the `results`. This pass must run last.
void fusePointwise(Program& program, std::span<const TensorId> results);

}  // namespace mantissa
