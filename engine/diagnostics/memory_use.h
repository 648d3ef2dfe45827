#pragma once

#include "engine/model/lowering.h"
#include "engine/ops/math/optimizer.h"

namespace mantissa {

/// Bytes in training, as the formats would take them on hardware that has them.
struct MemoryUse {
    double variables = 0;
    double gradients = 0;
    double slots = 0;
    /// Every value of the forward pass, with the narrow copies of variables: an upper bound on what is kept for the
    /// backward.
    double activations = 0;

    double total() const { return variables + gradients + slots + activations; }
};

/// `model` has been lowered for one row.
MemoryUse memoryUse(const LoweredModel& model, const OptimizerRule& optimizer, UpdateMode update, int64_t batchSize);

/// "1.5 MB"
std::string describeBytes(double bytes);

}  // namespace mantissa
