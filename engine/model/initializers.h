#pragma once

#include "engine/model/config_schema.h"
#include "engine/numerics/random.h"
#include "engine/ops/array.h"

namespace mantissa {

/// Returns Keras's initialiser classes, with their settings.
const std::vector<ClassSpec<size_t>>& initializerClasses();

/// Draws a variable's initial float32 values. `initializer` is one of Keras's, as a name or as {"class_name": ...,
/// "config": ...}. Throws InputError.
Array initialValues(const Value& initializer, const Shape& shape, RandomKey key);

}  // namespace mantissa
