#pragma once

// Writes the arguments with which Keras calls a layer. Working out a mask adds keras.ops calls to `config`.

#include "engine/io/keras/export/exported_call.h"

namespace mantissa {

struct CallArguments {
    Value::List positional;
    Config keywords;
};

/// Returns the call's inputs, masks, initial states and flags, but not `training`. Throws InputError.
CallArguments callArguments(const ExportedCall& call, TensorMap& tensors, FunctionalConfig& config);

/// Returns the mask that the call reads for one of its inputs, or null. A mask that is wired to `port` comes first.
Value maskArgument(const ExportedCall& call, const char* port, const Source& input, TensorMap& tensors,
                   FunctionalConfig& config);

}  // namespace mantissa
