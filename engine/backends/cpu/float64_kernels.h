#pragma once

#include "engine/ops/backend.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {

/// Threaded, vectorised loops for a MatMul or Conv whose tensors are all float64, which oneDNN does not support on a
/// CPU. Empty for any other operation.
Executable float64Kernel(const Operation& operation, const std::vector<TensorType>& tensors);

}  // namespace mantissa::cpu
