#pragma once

#include "engine/ops/array.h"

namespace mantissa {

/// Of their values, in the order of their names. `words` are taken in ahead of them.
std::string digestOf(const Weights& arrays, const std::string& words = "");

}  // namespace mantissa
