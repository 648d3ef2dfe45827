#pragma once

#include "engine/ops/backend.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {

/// Threaded, vectorised loops for a product or convolution whose tensors are all float64, which oneDNN lacks on a
/// CPU. Empty for any other operation.
Executable doubleProduct(const Operation& operation, const std::vector<TensorType>& tensors);

}  // namespace mantissa::cpu
