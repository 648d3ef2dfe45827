#pragma once

#include "engine/model/value.h"
#include "engine/numerics/random.h"
#include "engine/ops/array.h"

namespace mantissa {

/// Draws a variable's first values, each a float32. Throws InputError.
/// `initializer` is one of Keras's, as a name or as {"class_name": ..., "config": ...}.
Array initialValues(const Value& initializer, const Shape& shape, RandomKey key);

}  // namespace mantissa
