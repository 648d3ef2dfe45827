#pragma once

#include "engine/plan/autodiff.h"
#include "engine/plan/plan.h"

namespace mantissa {

/// Adds the loss and the metrics of each of the task's objectives to the plan, whose program is that of `model`. If
/// `differentiates`, returns the gradients that the backward pass starts from. Throws InputError.
std::vector<GradientSeed> addObjectives(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model,
                                        bool differentiates);

}  // namespace mantissa
