#pragma once

#include "engine/io/keras/import/imported_model.h"

namespace mantissa {

/// Adds what an archive says about its layers outside config.json: the vocabulary and the weights that an IntegerLookup
/// was adapted to, and whether an attention layer's projections are in float8. Throws InputError.
void addStoredSettings(KerasModel& model, const KerasFile& saved);

}  // namespace mantissa
