#pragma once

#include <optional>
#include <vector>

#include "engine/diagnostics/probes/probe_step.h"
#include "engine/training/events.h"

// Looks for the cause of harm that no skip explains. Much of what it finds goes on in healthy runs too, so it is asked
// only about a run whose results are harmed.

namespace mantissa {

/// Returns what a probe shows of shared offsets and outliers, and the layer that adds the most error.
std::vector<Cause> findHarmInProbe(const ProbeResult& probed);
/// Returns the casts of the model's inputs that alone account for much of the error in its predictions.
std::vector<Cause> findMergedInputs(Runner& runner, const Batch& batch);
/// Returns the narrow layer that adds the most error to its output or, where all outputs are close, to its gradient.
std::optional<Cause> findWorstLayer(const ProbeRecord& probe);
/// Returns the faults that one of the framework's back ends would have with this model, and that a run does not copy.
std::vector<Cause> findBackendFaults(const Runner& runner);

/// Returns the event for one of those causes.
EventRecord harmEvent(const Cause& cause, int64_t step);

}  // namespace mantissa
