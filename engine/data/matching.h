#pragma once

// Fitting arrays to a model. Each function throws an InputError, which leaves naming the file to the caller.

#include "engine/data/data_files.h"
#include "engine/model/lowering.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Finds an array for each input and each objective, and checks it. Adds those that it has no use for to `unused`.
/// `model` is the graph's.
Batch matchArrays(Arrays arrays, std::vector<std::string>& unused, const Graph& graph, const LoweredModel& model,
                  const std::vector<Objective>& objectives);

/// The size of the last axis of the model's one input. 0 if it has several, or leaves that size open.
int64_t inputWidth(const LoweredModel& model);
int64_t outputWidth(const LoweredModel& model, const Objective& objective);

/// Indices into `classes`, in the form that the objective's loss takes.
Array classTargets(Array indices, const std::vector<std::string>& classes, const LoweredModel& model,
                   const Objective& objective);

}  // namespace mantissa
