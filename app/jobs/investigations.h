#pragma once

// Work on a project and its data that records no run. Each waits its turn for the cores, and throws InputError.

#include "app/jobs/backends.h"
#include "engine/diagnostics/advisor/advisor.h"
#include "engine/diagnostics/step_profile.h"
#include "engine/project/project.h"

namespace mantissa {

/// For the project's first variant.
Advice adviseOn(Project project, const AdviceLimits& limits, const BackendChoice& backend, const Cancelled& cancelled,
                const std::function<void(const std::string&, double)>& progress);

/// Of each variant, and last of float32. Empty if it is cancelled.
std::vector<StepProfile> profileProject(Project project, const BackendChoice& backend, const Cancelled& cancelled);

}  // namespace mantissa
