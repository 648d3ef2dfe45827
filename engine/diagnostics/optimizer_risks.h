#pragma once

#include <vector>

#include "engine/diagnostics/findings.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Returns the faults of the optimizer under this policy that one run cannot rule out, because they strike only now
/// and then, or only on a back end of the framework that the run does not follow.
std::vector<Cause> findOptimizerRisks(const Runner& runner);

}  // namespace mantissa
