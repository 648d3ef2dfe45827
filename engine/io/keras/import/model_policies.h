#pragma once

// Turns the dtype policies of a Keras model's layers into a variant's global policy and overrides.

#include "engine/io/keras/import/imported_model.h"

namespace mantissa {

/// Makes the most common policy the global one, and the others overrides. A tie goes to the first in the model.
Policies choosePolicies(const KerasModel& model);

}  // namespace mantissa
