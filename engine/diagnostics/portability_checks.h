#pragma once

#include "engine/diagnostics/findings.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Finds values that Mantissa keeps in float32 inside an operation, but that would not fit the layer's own format, as
/// another framework might need: attention scores, and the intermediates of a loss. `probed` is a probe plan's result.
std::vector<Cause> findPortabilityProblems(const Runner::Result& probed, const Task& task);

}  // namespace mantissa
