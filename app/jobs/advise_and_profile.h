#pragma once

// The advisor and the profiler, run on a project's data. Neither records a run. Each waits until no other job is using
// the cores, and throws InputError.

#include "app/jobs/backends.h"
#include "engine/diagnostics/advisor/advisor.h"
#include "engine/diagnostics/step_profile.h"
#include "engine/project/project.h"

namespace mantissa {

/// Finds the layers that must stay in float32 under the project's first variant. `progress` receives a message and the
/// fraction of the search that is done.
Advice adviseProject(Project project, const AdviceLimits& limits, const BackendChoice& backend,
                     const Cancelled& cancelled, const std::function<void(const std::string&, double)>& progress);

/// Times a training step under each variant, and last under float32. Returns nothing if cancelled.
std::vector<StepProfile> profileProject(Project project, const BackendChoice& backend, const Cancelled& cancelled);

}  // namespace mantissa
