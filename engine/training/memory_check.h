#pragma once

#include "engine/plan/plan.h"
#include "engine/training/arena.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Returns the key of the plan for this batch. `dynamicInputs` are the model's.
PlanKey planKeyFor(const Policies& policies, Mode mode, const Batch& batch, const InputShapes& dynamicInputs);

/// The copies of a model that an experiment trains in this process.
struct TrainedCopies {
    std::vector<Policies> variants;
    int twins;  // In float32.
    int64_t workers;
};

/// Throws an InputError that gives the size needed and what would fit, unless the back end can train on such batches.
/// It allocates nothing.
void requireRoomToTrain(const Task& task, const TrainedCopies& copies, const Batch& batch, const Backend& backend);

/// Likewise, unless the arena can grow to hold the plan.
void requireRoomFor(const Plan& plan, int64_t rows, const Arena& arena);

}  // namespace mantissa
