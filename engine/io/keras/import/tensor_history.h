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

/// What a call is given in place of a tensor: the history of one, or a constant array.
using CallInput = std::variant<TensorHistory, JsonCursor>;

/// Appends each tensor and array in a call's argument, and refuses any other constant. With `skipsConstants`, it
/// passes over all but the tensors.
void appendCallInputs(const JsonCursor& argument, bool skipsConstants, std::vector<CallInput>& inputs);

}  // namespace mantissa
