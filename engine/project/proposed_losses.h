#pragma once

// Proposes losses for a model that was saved without any.

#include "engine/model/lowering.h"
#include "engine/project/training_config.h"

namespace mantissa {

/// Returns the losses that would suit an output, going by its final activation. The likeliest comes first.
std::vector<ClassConfig> candidateLosses(const Graph& graph, const LoweredModel& model, const Output& output);

/// Returns the likeliest loss for each output.
std::vector<OutputLoss> proposeLosses(const Graph& graph, const LoweredModel& model);

/// Returns the note that tells the user which losses were proposed.
std::string describeProposal(const std::vector<OutputLoss>& losses);

}  // namespace mantissa
