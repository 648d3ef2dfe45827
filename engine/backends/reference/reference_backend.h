#pragma once

#include "engine/ops/backend.h"

namespace mantissa {

/// The reference back end runs every operation as plain loops in double. It defines the correct results.
std::unique_ptr<Backend> makeReferenceBackend();

/// Runs one operation on tensors in host memory, whatever their storage.
void runOnReference(const Operation& operation, const std::vector<TensorType>& tensors, Addresses addresses);

/// Whether an operation that has just run is a failed CheckFinite, so that the rest of the executable must be skipped.
bool abortsExecutable(const Operation& operation, Addresses addresses);

}  // namespace mantissa
