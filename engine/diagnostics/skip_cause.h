#pragma once

#include "engine/diagnostics/findings.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Replays a step that was not finite under a Watch plan, and traces the NaN or infinity back to where it began.
/// The step's Runner::Result::failedGuards(), if they are known, shorten the replay.
Cause findCause(Runner& runner, const Batch& batch, const StepScalars& scalars,
                std::span<const size_t> failedGuards = {});

/// Does the same for a batch whose validation loss was not finite or, if the runner has no objectives, whose outputs
/// were not. Empty if nothing is wrong before the loss itself.
std::optional<Cause> findCauseInValidation(Runner& runner, const Batch& batch);

Cause causeOf(const StagedUpdate& overflowed, const Runner::Result& result);

/// Returns a cause that names the first weight with NaN or infinity, if there is one.
std::optional<Cause> findNonFiniteWeight(const Runner& runner);

}  // namespace mantissa
