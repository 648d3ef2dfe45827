#pragma once

#include "engine/plan/plan.h"

namespace mantissa {

/// Quantizes the operands of each product that a recipe applies to. A layer's forward product and its two gradient
/// products sum along different axes, so each gets its own blocks. This runs after the commit has been added, to which
/// it adds the updates of any amax histories.
void quantizeOperands(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model);

}  // namespace mantissa
