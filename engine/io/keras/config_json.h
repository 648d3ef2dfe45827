#pragma once

// The conventions of Keras's config.json, which import and export share. Each function throws InputError.

#include "engine/io/json.h"

namespace mantissa {

/// Parses JSON that may hold Python's Infinity and NaN. Keras's wrappers around tuples, arrays and functions, such as
/// {"class_name": "__tuple__", ...}, are replaced by their contents, but for arrays in a call's arguments.
Value parseKerasJson(std::string_view bytes);
/// As writeJson(), with Infinity again where parseKerasJson() put the largest double.
std::string writeKerasJson(const Value& value);

/// Serialises a number or nested lists as a constant array, for an argument of a call.
Value kerasArray(const Value& numbers, const std::string& dtype);
bool isKerasArray(const Value& argument);

/// Returns a serialised KerasTensor, for use as an argument of a call. `history` is [layer name, call index, output
/// index].
Value kerasTensor(const Value::List& history, const Value& shape = {}, const std::string& dtype = "float32");
bool isKerasTensor(const Value& argument);
/// Returns whether the argument is a KerasTensor, or contains one at any depth.
bool containsKerasTensor(const Value& argument);

/// Converts a class name as Keras does for default names and weight groups: "ReLU" becomes "re_lu".
std::string snakeCase(const std::string& className);

/// Numbers a repeated name as Keras does: "dense" for 0, then "dense_1", "dense_2" and so on.
std::string numberedName(const std::string& base, size_t number);

}  // namespace mantissa
