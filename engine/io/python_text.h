#pragma once

// Users' text in generated Python.

#include "engine/model/config_value.h"

namespace mantissa {

/// Returns a string or a number as a Python literal.
std::string pythonLiteral(const Value& value);
/// Returns one line of comment, whatever bytes the text holds.
std::string pythonComment(const std::string& text);

}  // namespace mantissa
