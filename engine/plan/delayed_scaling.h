#pragma once

#include "engine/plan/plan.h"

namespace mantissa {

/// Quantizes the operands of the model's Float8Products, and the gradients of their results, with the scales that
/// earlier steps left. A training step also measures each, and its commit updates the scales and their histories. This
/// runs after the commit has been added.
void addDelayedScaling(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model);

}  // namespace mantissa
