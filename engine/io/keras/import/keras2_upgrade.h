#pragma once

#include "engine/io/json.h"

namespace mantissa {

/// The config of a Keras 2 model in the form that Keras 3 saves, with settings that keep what Keras 2 did otherwise.
/// Throws InputError.
Value upgradedFromKeras2(const JsonPlace& model);

/// A Sequential model that was built without an input layer gains one, if its config has the shape. Throws InputError.
Value withInputLayer(const JsonPlace& model);

}  // namespace mantissa
