#pragma once

#include "engine/plan/plan.h"

namespace mantissa {

/// The suffix that turns a variable's name into the name of its Kahan compensation.
inline constexpr const char* kCompensationSuffix = "/compensation";

/// The suffix for the separate copy of a stateful RNN's state that inference uses.
inline constexpr const char* kInferenceSuffix = "/in inference";

/// Completes a plan that has its gradients. It adds a finiteness guard on every value that the step would store, and
/// then the commit pass, which updates the weights, optimizer slots, moving statistics and RNN states. Watch and
/// baseline plans get only the guards, and a probe plan runs each update on copies.
void addCommit(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model);

}  // namespace mantissa
