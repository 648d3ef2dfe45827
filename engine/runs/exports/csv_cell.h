#pragma once

#include "engine/model/config_value.h"

namespace mantissa {

/// Formats a value for CSV. Numbers keep every digit. Text is quoted where it needs to be, and gets a leading
/// apostrophe if a spreadsheet would take it for a formula.
std::string csvCell(const Value& value);

}  // namespace mantissa
