#pragma once

#include "engine/ops/backend.h"

namespace mantissa {

/// Every operation as obvious loops in double. It defines what is right.
std::unique_ptr<Backend> makeReferenceBackend();

/// Runs one operation on tensors in host memory, whatever their storage.
void runOnReference(const Operation& operation, const std::vector<TensorType>& tensors, Addresses addresses);

/// After that: whether the operation is a CheckFinite that ends its executable.
bool stopsTheRest(const Operation& operation, Addresses addresses);

}  // namespace mantissa
