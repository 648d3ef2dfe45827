#pragma once

#include "engine/diagnostics/value_range.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Runs one batch forward, as in training, and returns the range of each node's first output, by the node's name.
/// Invalid nodes, and those downstream of them, are left out. Without a batch, inputs are drawn uniformly from -1 to 1,
/// or from an embedding's ids. Throws InputError.
std::map<std::string, ValueRange> dryRunBatch(Task task, const Policies& policies, const Weights& weights,
                                              std::optional<Batch> batch, Backend& backend);

}  // namespace mantissa
