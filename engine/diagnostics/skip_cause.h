#pragma once

#include "engine/diagnostics/findings.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Runs a step that was not finite again, under a watch plan, and follows its fault back to the start.
Cause findCause(Runner& runner, const Batch& batch, const StepScalars& scalars);

/// The same for a batch whose validation loss was not finite or, where the runner has no objectives, whose outputs were
/// not. Empty if nothing is amiss before the loss itself.
std::optional<Cause> findCauseInValidation(Runner& runner, const Batch& batch);

Cause causeOf(const StagedUpdate& overflowed, const Plan& plan);

/// The first weight that holds NaN or infinity.
std::optional<Cause> faultInWeights(const Runner& runner);

}  // namespace mantissa
