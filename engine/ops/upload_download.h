#pragma once

#include "engine/ops/array.h"
#include "engine/ops/backend.h"

namespace mantissa {

/// Copies `array` to the tensor at `offset`, rounding to its format. They must have equally many elements.
void upload(const Array& array, const TensorType& type, Buffer& buffer, size_t offset = 0);

/// Returns the tensor's exact values: as doubles for float64 and host scalars, as 32-bit integers for integers, and
/// otherwise as floats.
Array download(const TensorType& type, const Readable& buffer, size_t offset = 0);

}  // namespace mantissa
