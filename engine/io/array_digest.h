#pragma once

#include "engine/ops/array.h"

namespace mantissa {

/// Returns the SHA-1, in hexadecimal, of `prefix` followed by the arrays' values in the order of their names.
std::string digestOfArrays(const Weights& arrays, const std::string& prefix = "");

}  // namespace mantissa
