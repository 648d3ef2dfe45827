#pragma once

// A number that depends on the sizes of a model's inputs. It is a number, ["size", INPUT, AXIS], or a list of a
// function's name and its arguments, as in ["-", ["size", "labels", 1], 1]. The names are Python's.

#include <functional>

#include "engine/model/config_value.h"
#include "engine/ops/shape.h"

namespace mantissa {

/// Returns the shape of the model's input of this name. Throws InputError.
using InputShapeLookup = std::function<Shape(const std::string&)>;

/// Throws InputError.
double evaluateSize(const Value& expression, const InputShapeLookup& shapeOf);
bool isSizeFunction(const std::string& name);
/// Returns a valid expression as Python, such as "labels.size(1) - 1 >= 2".
std::string describeSize(const Value& expression);
/// Whether an expression anywhere inside `value` reads a size of this input.
bool readsSizeOf(const Value& value, const std::string& input);

}  // namespace mantissa
