#pragma once

// JSON as Keras writes it. Each function throws InputError.

#include "engine/io/json.h"

namespace mantissa {

/// Also reads Python's Infinity and NaN. What Keras wraps around tuples, arrays and functions gives way to what it
/// holds.
Value parseKerasJson(std::string_view bytes);

/// Keras's [layer, call, output], as the argument of a call.
Value kerasTensor(const Value::List& history, const Value& shape = {}, const std::string& dtype = "float32");
bool isKerasTensor(const Value& argument);
/// Whether there is one, however deep.
bool holdsKerasTensor(const Value& argument);

/// What Keras calls the group of a class's first layer, such as "re_lu".
std::string snakeCase(const std::string& className);

}  // namespace mantissa
