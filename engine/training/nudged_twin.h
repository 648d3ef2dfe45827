#pragma once

#include <optional>

#include "engine/training/step_queue.h"

// The nudged twin: float32 once more, from weights that are a little off. It is the yardstick of divergence.

namespace mantissa {

/// Returns for how many steps it trains. Unless the project says, that is the first tenth, which adds about 5% to the
/// time, and none for a model so large that another copy might not fit.
int64_t countNudgedSteps(const TrainingConfig& training, int64_t totalSteps, const std::vector<Variable>& variables);

/// Returns the weights with each trainable element moved up or down by about one rounding to 16 bits.
Weights nudgeWeights(Weights weights, const std::vector<Variable>& variables, uint64_t seed);

/// Finishes its step, after the twin's, and returns its divergence from the twin. Empty if it took no step.
std::optional<double> finishNudgedStep(RunGroup& group, const PendingStep& step);

}  // namespace mantissa
