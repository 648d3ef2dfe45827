#pragma once

#include "engine/model/config_value.h"
#include "engine/ops/math/regularizer.h"

namespace mantissa {

/// Reads Keras's L1, L2 or L1L2, as a name or an object. Null penalises nothing. Throws InputError.
Regularizer parseRegularizer(const Value& setting);

/// Returns the setting that parseRegularizer() would read as this regularizer.
Value serializeRegularizer(const Regularizer& regularizer);

}  // namespace mantissa
