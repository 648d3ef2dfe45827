#pragma once

// A Functional model's config refers to each tensor by its "keras_history": the call that produced it. Each function
// throws InputError.

#include "engine/io/json.h"

namespace mantissa {

/// Keras's [layer name, call index, output index].
struct TensorHistory {
    std::string layer;
    size_t call;
    size_t output;
};

using NamedHistories = std::vector<std::pair<std::string, TensorHistory>>;

/// Reads a model's "input_layers" or "output_layers", which is one history, a list of them or a dict of them. A tensor
/// is named by its key in the dict, or else by its layer.
NamedHistories readEndpoints(const JsonCursor& endpoints);

/// Appends the history of each tensor in a call's argument. A constant is refused, unless `skipsConstants`.
void appendTensorHistories(const JsonCursor& argument, bool skipsConstants, std::vector<TensorHistory>& tensors);

}  // namespace mantissa
