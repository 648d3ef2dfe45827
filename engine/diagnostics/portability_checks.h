#pragma once

#include "engine/diagnostics/findings.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Values that Mantissa holds in float32 inside an operation, and that would not fit the layer's own format: attention
/// scores, and what a loss works with. `probed` is the result of a probe plan.
std::vector<Cause> findPortabilityProblems(const Runner::Result& probed, const Task& task);

}  // namespace mantissa
