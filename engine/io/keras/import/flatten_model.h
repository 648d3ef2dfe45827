#pragma once

#include "engine/io/keras/import/imported_model.h"

namespace mantissa {

/// Builds one flat graph from a Sequential or Functional model's config, which must be in Keras 3's form. The layers of
/// a nested model get names such as "base/conv1". Throws InputError.
KerasModel flattenModel(const JsonCursor& model, KerasVersion version);

}  // namespace mantissa
