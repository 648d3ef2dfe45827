#pragma once

// Converts the operators and keras.ops calls of a Functional model, such as x * 2, to layers. Each function throws
// InputError.

#include "engine/io/json.h"

namespace mantissa {

/// The class given to keras.ops.cumsum. The catalogue lacks it, but restorePositionEmbeddings() recognises it where it
/// numbers the steps for an embedding.
inline constexpr const char* kCumsumClass = "keras.ops.Cumsum";

struct KerasOperation {
    ClassConfig layer;
    std::vector<JsonCursor> tensors{};  // The arguments that hold the layer's inputs.
};

/// Returns whether an entry of the model's "layers" list is a keras.ops call.
bool isKerasOperation(const JsonCursor& entry);

/// An unsupported operation gets a class name that the catalogue lacks, so that lowering refuses it. The name includes
/// the reason, as in "keras.ops.Power (with an exponent other than 2)".
KerasOperation readKerasOperation(const JsonCursor& entry, const JsonCursor& call);

}  // namespace mantissa
