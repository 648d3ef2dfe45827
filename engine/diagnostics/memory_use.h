#pragma once

#include "engine/model/lowering.h"
#include "engine/ops/math/optimizer_rule.h"

namespace mantissa {

/// An estimate of training's memory in bytes, as the formats would take it on hardware that supports them.
struct MemoryUse {
    double variables = 0;
    double gradients = 0;
    double slots = 0;
    /// Every tensor of the forward pass, with the narrow copies of variables: an upper bound on what is saved for the
    /// backward pass.
    double activations = 0;

    double total() const { return variables + gradients + slots + activations; }
};

/// Estimates the memory that training needs.
MemoryUse memoryUse(const LoweredModel& model, const OptimizerRule& optimizer, UpdateMode update, int64_t batchSize);

}  // namespace mantissa
