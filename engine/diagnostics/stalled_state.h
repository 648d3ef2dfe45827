#pragma once

#include <span>
#include <vector>

#include "engine/diagnostics/findings.h"
#include "engine/training/trainer.h"

namespace mantissa {

/// Whether the trainer keeps a moving statistic, an optimizer slot or a weight average in a narrow format.
bool hasNarrowState(Trainer& trainer);

/// Finds the optimizer slots that have overflowed, where the framework trains on with them.
std::vector<Cause> findInfiniteSlots(Runner& runner);

/// Finds narrow state that no longer moves, where float32 would still move it one way. It trains two copies on the
/// batches, as the steps after `step`, and leaves the trainer as it is.
std::vector<Cause> findStalledState(Trainer& trainer, std::span<const Batch> batches, int64_t step, Arena& arena);

}  // namespace mantissa
