#pragma once

#include <vector>

#include "engine/training/run_group.h"

// The search for the cause of a run's harm, once it has ended. It costs about as much as thirty steps.

namespace mantissa {

/// Probes the run's last weights on the training batches that would come next, and on `heldOut` in inference mode. It
/// changes nothing. No other thread may be loading a training batch.
std::vector<Cause> searchForHarm(LiveRun& run, Trainer& twin, BatchSource& source, const Batch& heldOut, Arena& arena);

/// Adds the causes to the log's findings, and returns an event for each kind that is news. Of the layers that add the
/// most error, one is kept. It is news only where nothing more telling is known.
std::vector<EventRecord> addCauses(EvidenceLog& log, std::vector<Cause> causes, int64_t step);

}  // namespace mantissa
