#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// Drops the weights, so that they are initialised from the seed. A Normalization layer's adapted mean and variance
/// describe the data, and training would not find them again, so they are kept as the layer's settings.
void reinitializeWeights(Project& project);

}  // namespace mantissa
