#pragma once

// Binds named arrays to a model's inputs and targets, and checks their shapes and values. Each function throws an
// InputError, which leaves naming the file to the caller.

#include "engine/data/array_loader.h"
#include "engine/model/lowering.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Finds an array for each input and each objective, by name or as "x" and "y", and any sample weights, and
/// checks them. Appends the names of the other arrays to `unused`. `model` is the lowered `graph`.
Batch bindArrays(Arrays arrays, std::vector<std::string>& unused, const Graph& graph, const LoweredModel& model,
                 const std::vector<Objective>& objectives);

/// Returns the size of the last axis of the model's single input, or 0 if it has several inputs or that size is
/// dynamic.
int64_t inputWidth(const LoweredModel& model);
/// Returns the size of the last axis of the objective's output.
int64_t outputWidth(const LoweredModel& model, const Objective& objective);

/// Converts indices into `classes` to the targets that the objective's loss takes: the indices themselves, or one-hot
/// rows.
Array classTargets(Array indices, const std::vector<std::string>& classes, const LoweredModel& model,
                   const Objective& objective);

}  // namespace mantissa
