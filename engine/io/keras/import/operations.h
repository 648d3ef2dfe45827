#pragma once

// What a Functional model does with operators and keras.ops, as layers. Each function throws InputError.

#include "engine/io/json.h"

namespace mantissa {

/// Mantissa lacks it, but knows the positions that it counts for an embedding.
inline constexpr const char* kCumsumClass = "keras.ops.Cumsum";

struct KerasOperation {
    Configured layer;
    std::vector<JsonPlace> tensors{};  // The arguments that hold its inputs.
};

bool isKerasOperation(const JsonPlace& entry);

/// One that Mantissa lacks gets a class that the catalogue lacks.
KerasOperation readKerasOperation(const JsonPlace& entry, const JsonPlace& call);

}  // namespace mantissa
