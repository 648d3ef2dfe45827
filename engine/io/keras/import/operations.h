#pragma once

// Converts the operators and keras.ops calls of a Functional model, such as x * 2, to layers. Each function throws
// InputError.

#include <optional>

#include "engine/io/json.h"
#include "engine/numerics/policy.h"

namespace mantissa {

struct KerasOperation {
    ClassConfig layer;
    /// The arguments that hold the layer's inputs, by port. One that is no KerasTensor is a constant array.
    std::map<std::string, std::vector<JsonCursor>> inputs{};
    std::optional<Policy> policy{};  // If its dtype argument names a floating-point format.
};

/// Returns whether an entry of the model's "layers" list is a keras.ops call.
bool isKerasOperation(const JsonCursor& entry);

/// An unsupported operation gets a class name that the catalogue lacks, so that lowering refuses it. The name includes
/// the reason, as in "keras.ops.Max (with initial)". Unless `arraysHaveDtypes`, a constant array takes the type of the
/// other operand, as a number does, and becomes a setting.
KerasOperation readKerasOperation(const JsonCursor& entry, const JsonCursor& call, bool arraysHaveDtypes);

/// Returns the settings of the Constant layer for an array, nested lists or a number.
Config readKerasConstant(const JsonCursor& argument);

}  // namespace mantissa
