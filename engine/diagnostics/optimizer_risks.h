#pragma once

#include <vector>

#include "engine/diagnostics/findings.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Whether an update that computes in this format divides a gradient of 0 by 0.
bool losesEpsilon(const OptimizerRule& rule, Format format);

/// Returns the faults of the optimizer under this policy that one run cannot rule out, because they strike only now
/// and then, or only on a back end of the framework that the run does not follow.
std::vector<Cause> findOptimizerRisks(const Runner& runner);

}  // namespace mantissa
