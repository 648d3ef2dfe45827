#pragma once

#include "engine/plan/plan.h"

namespace mantissa {

/// Appended to a variable's name, as its slots' names are.
inline constexpr const char* kCompensationSuffix = "/compensation";

/// Appended to the name of a recurrent state that inference carries.
inline constexpr const char* kInferenceSuffix = "/in inference";

/// Given a plan with its gradients, adds the guards on all that a step would change, and then the operations that
/// change it. Watch and baseline plans get only the guards, and a probe plan tries each update on copies.
void addCommit(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model);

}  // namespace mantissa
