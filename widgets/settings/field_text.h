#pragma once

#include <QString>

#include "engine/model/config_schema.h"

namespace mantissa {

/// Formats a setting's value as a user would type it.
QString fieldText(const Value& value);

/// Parses what a user typed, where empty text means the default. Throws InputError if the field cannot take the value.
Value fieldValue(const Field& field, const QString& typed);

/// Returns a key's label: "kernel_size" gives "Kernel size". A nested key, such as "kernel_initializer.mean", is
/// indented.
QString fieldLabel(const std::string& key);

}  // namespace mantissa
