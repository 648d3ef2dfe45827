#pragma once

// Turns the dtype policies of a Keras model's layers into a variant's global policy and overrides.

#include "engine/io/keras/import/imported_model.h"
#include "engine/project/project.h"

namespace mantissa {

/// Makes the most common policy the global one, and the others overrides. A tie goes to the first in the model.
Policies choosePolicies(const KerasModel& model);

/// A keras.ops call on several tensors follows NumPy's rules, and the merging layer that stands for it does not. This
/// widens the layer's policy in the project's first variant where NumPy would promote the types, and throws an
/// InputError where the ranks differ, since NumPy would broadcast them differently.
void applyNumpyRules(const KerasModel& model, Project& project);

}  // namespace mantissa
