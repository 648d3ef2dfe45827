#include "app/jobs/advise_and_profile.h"

#include "app/jobs/training_job.h"

namespace mantissa {

Advice adviseProject(Project project, const AdviceLimits& limits, const BackendChoice& backend,
                     const Cancelled& cancelled, const std::function<void(const std::string&, double)>& progress) {
    const OpenedData data = openForTraining(project, cancelled);
    const auto turn = acquireJobLock(cancelled);
    return advise(
        {project.graph, *project.weights, project.training, project.variants.front(), limits, cancelled, progress},
        *data.source, *makeBackend(backend));
}

std::vector<StepProfile> profileProject(Project project, const BackendChoice& backend, const Cancelled& cancelled) {
    const OpenedData data = openForTraining(project, cancelled);
    const auto turn = acquireJobLock(cancelled);
    project.variants.push_back(
        {Policy{}.name(), {.global = {}, .framework = project.variants.front().policies.framework}});
    return profileSteps(makeTask(project.graph, project.training), project.variants, *project.weights,
                        data.source->training(1), *makeBackend(backend), cancelled);
}

}  // namespace mantissa
