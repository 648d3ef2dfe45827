#pragma once

#include <optional>
#include <vector>

#include "engine/diagnostics/probes/probe_step.h"
#include "engine/training/events.h"

// Looks for the cause of harm that no skip explains. Much of what it finds goes on in healthy runs too, so it is asked
// only about a run whose results are harmed.

namespace mantissa {

/// An error of this fraction of a tensor's spread is far more than 16 bits give to ordinary values.
inline constexpr double kNotableError = 0.05;

/// Returns what a probe shows of shared offsets, outliers and lost updates, and the layer that adds the most error.
std::vector<Cause> findHarmInProbe(const ProbeResult& probed, UpdateMode update = UpdateMode::Nearest);
/// Returns the casts of the model's inputs that alone account for much of the error in its predictions.
std::vector<Cause> findMergedInputs(Runner& runner, const Batch& batch);
/// Returns the narrow layer that adds the most error to its output or, where all outputs are close, to its gradient.
std::optional<Cause> findWorstLayer(const ProbeRecord& probe);

/// Returns the event for one of those causes.
EventRecord harmEvent(const Cause& cause, int64_t step);

}  // namespace mantissa
