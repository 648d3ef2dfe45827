#pragma once

#include <span>

#include "engine/ops/operations.h"
#include "engine/plan/plan.h"

namespace mantissa {

/// Some of the operations of a plan's forward and backward passes, in their order. They use the plan's memory layout.
struct PlanPart {
    std::vector<Operation> operations;
    std::vector<bool> isLeftOut;  // By owner: whether only an operation that was left out writes it.
};

/// Returns the operations that `wanted` depends on, and each Amax of what they compute.
PlanPart partNeededFor(const Plan& plan, std::span<const TensorId> wanted);

}  // namespace mantissa
