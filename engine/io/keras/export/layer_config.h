#pragma once

// Mantissa's settings as Keras's constructors take them.

#include "engine/model/fields.h"
#include "engine/numerics/policy.h"

namespace mantissa {

/// What has no equivalent, and the layers that each concerns, if it concerns any.
using ExportNotes = std::map<std::string, std::vector<std::string>>;

/// One sentence or two for each.
std::vector<std::string> sentencesOf(const ExportNotes& notes);

/// The closest of the six that Keras and PyTorch both have: float64, float32, and the 16-bit ones, mixed or not.
Policy nearestCommonPolicy(const Policy& policy);

/// The settings that are given and that matter, each of the type that Python expects. Throws InputError.
Config typedSettings(const Fields& fields, const Config& config);

/// A layer without the settings that only Mantissa has, or that are arguments of its calls in Keras. `common` holds its
/// dtype and whether it is trainable, which go to any layer inside it too. Throws InputError.
Configured kerasLayerOf(const Configured& layer, const Config& common);

/// Each number as a double, which JSON then writes with its decimal point.
Value asReals(const Value& value);

}  // namespace mantissa
