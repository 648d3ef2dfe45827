#pragma once

#include "engine/io/json.h"

namespace mantissa {

/// Converts the config of a Keras 2 model to the form that Keras 3 saves. Where Keras 2 behaves differently, it adds
/// the settings that keep that behaviour. Throws InputError.
Value upgradeKeras2Config(const JsonCursor& model);

/// Adds an InputLayer to a Sequential model that was built without one, if its config has the input shape. Returns any
/// other model unchanged. Throws InputError.
Value withInputLayer(const JsonCursor& model);

}  // namespace mantissa
