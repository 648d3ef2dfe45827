#pragma once

#include "engine/diagnostics/value_range.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Runs one batch forward, and returns the range of each node's first output, by the node's name. A PyTorch model runs
/// as in evaluation, and any other as in training. Invalid nodes, those downstream of them, and a module's masks are
/// left out. Without a batch, inputs are drawn uniformly from -1 to 1, or from an embedding's ids. Throws InputError.
std::map<std::string, ValueRange> dryRunBatch(Task task, const Policies& policies, const Weights& weights,
                                              std::optional<Batch> batch, Backend& backend);

/// Returns the widest of the ranges of each layer's nodes, by the layer's name.
std::map<std::string, ValueRange> rangesByLayer(const Graph& graph, const std::map<std::string, ValueRange>& ofNodes);

}  // namespace mantissa
