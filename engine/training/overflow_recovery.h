#pragma once

// Remembers the skips that promoting a layer to float32 may cure, and carries that fix out on a run: while it trains,
// or afterwards from an OverflowSnapshot. The search for the layers to promote is in diagnostics/overflow_fix.h.

#include "engine/training/step_queue.h"

namespace mantissa {

/// Keeps a skipped step's batch with the run, if a fix may cure that skip. Returns true if this is the first such skip
/// in its layer and few layers have had one, which makes it worth a probe and a snapshot.
bool rememberSkip(LiveRun& run, const PendingStep& step, const StepResult& result);

/// Captures the run as it stands at the skip that was just remembered in `layer`. Returns null for a large model
/// that has had one.
std::shared_ptr<const OverflowSnapshot> snapshotAtSkip(const RunGroup& group, size_t variant, const std::string& layer,
                                                       double twinLoss);

/// Puts a group of one variant into the snapshot's state, with `skips` skipped steps behind it. Returns the skip to
/// fix.
FixableSkip restoreOverflowSnapshot(RunGroup& group, const OverflowSnapshot& snapshot, int64_t skips,
                                    BatchSource& source);

/// Promotes layers until the skipped batch and the validation are finite, and returns the event that says so. Throws
/// InputError.
EventRecord fixRun(LiveRun& run, const FixableSkip& skip, int64_t stepsTaken, const BatchSource& source, Arena& arena);

}  // namespace mantissa
