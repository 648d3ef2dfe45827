#pragma once

// Proposes losses for a model that was saved without any.

#include "engine/model/lowering.h"
#include "engine/project/training_config.h"

namespace mantissa {

/// The losses that would suit an output, going by the layer that makes it. The likeliest comes first.
std::vector<Configured> likelyLosses(const Graph& graph, const LoweredModel& model, const Output& output);

/// The likeliest loss for each output.
std::vector<OutputLoss> proposeLosses(const Graph& graph, const LoweredModel& model);

/// The note that tells the user about such losses.
std::string describeProposal(const std::vector<OutputLoss>& losses);

}  // namespace mantissa
