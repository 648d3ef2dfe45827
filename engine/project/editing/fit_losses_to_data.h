#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// If the losses are still those proposed for a Keras model that had none, replaces each with the likeliest loss that
/// the data suits. If the data suits none and no training step is asked for, drops the losses, so that they block
/// nothing else.
void fitProposedLosses(Project& project);

}  // namespace mantissa
