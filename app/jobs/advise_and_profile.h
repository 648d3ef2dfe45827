#pragma once

// The advisor and the profiler, run on a project's data. Neither records a run. Each waits until no other job is using
// the cores, and throws InputError.

#include "app/jobs/backends.h"
#include "engine/diagnostics/advisor/advisor.h"
#include "engine/diagnostics/step_profile.h"
#include "engine/project/project.h"

namespace mantissa {

/// The question that the advisor is asked about a project's first variant.
struct AdviceQuestion {
    AdviceLimits limits{};
    /// Whether it is about predictions alone, which need no targets.
    bool isAboutInference = false;
    bool asksGlobalPolicy = true;  // See AdviceRequest.
};

/// `progress` receives a message and the fraction of the time limit that has passed.
Advice adviseProject(Project project, const AdviceQuestion& question, const BackendChoice& backend,
                     const Cancelled& cancelled, const std::function<void(const std::string&, double)>& progress);

/// Times a training step under each variant, and last under float32. Returns nothing if cancelled.
std::vector<StepProfile> profileProject(Project project, const BackendChoice& backend, const Cancelled& cancelled);

}  // namespace mantissa
