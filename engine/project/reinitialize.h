#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// Drops the weights, so that they are drawn from the seed. What a Normalization was adapted to is a fact about the
/// data, which training would not find again, so that becomes its settings.
void startAfresh(Project& project);

}  // namespace mantissa
