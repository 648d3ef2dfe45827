#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// Where the losses are still those proposed for a Keras model that had none, takes the likeliest that its data suits.
/// If none does and no step is asked for, it drops them, so that they stand in the way of nothing.
void fitProposedLosses(Project& project);

}  // namespace mantissa
