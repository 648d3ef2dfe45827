#pragma once

#include "engine/training/batches.h"

namespace mantissa {

/// Whether the rows are sorted by a target, or grouped by class so that the last ones, from `firstHeldOut`, are no fair
/// sample of the rest.
bool endsUnlikeItBegins(const Batch& rows, int64_t firstHeldOut);

}  // namespace mantissa
