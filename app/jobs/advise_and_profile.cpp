#include "app/jobs/advise_and_profile.h"

#include <numeric>
#include <tuple>
#include "app/jobs/training_job.h"
#include "engine/data/inference_rows.h"
#include "engine/model/modules.h"
#include "engine/project/proposed_losses.h"

namespace mantissa {

namespace {

/// The data is opened again for each pass, since its rows can only be read in order.
InferenceData inferenceDataOf(const Project& project, const InferenceRows& rows, const Cancelled& cancelled) {
    InferenceData data;
    for (const RowSet& set : rows.sets) data.rows += set.count;
    data.forEachBatch = [project, cancelled](const std::function<bool(const Batch&)>& use) {
        const InferenceRows opened = openForInference(project, cancelled);
        std::vector<std::string> notices;
        for (const RowSet& set : opened.sets) {
            for (int64_t first = 0; first < set.count; first += project.training.batchSize) {
                std::vector<int64_t> indices(std::min(project.training.batchSize, set.count - first));
                std::iota(indices.begin(), indices.end(), first);
                const NamedBatch named = set.read(indices, notices);
                if (!named.names.empty() && !use(filledTo(named.batch, fixedBatchSizeOf(project.graph).value_or(0))))
                    return;
            }
        }
    };
    return data;
}

}  // namespace

Advice adviseProject(Project project, const AdviceQuestion& question, const BackendChoice& backend,
                     const Cancelled& cancelled, const std::function<void(const std::string&, double)>& progress) {
    AdviceRequest request{project.graph,   *project.weights, project.training, project.variants.front(),
                          question.limits, cancelled,        progress,         question.asksGlobalPolicy};
    if (question.isAboutInference) {
        project.graph = withoutOwnLoss(std::move(project.graph));
        project.training.batchSize = fixedBatchSizeOf(project.graph).value_or(project.training.batchSize);
        const InferenceRows rows = openForInference(project, cancelled);
        const InferenceData data = inferenceDataOf(project, rows, cancelled);
        if (rows.graph) project.graph = *rows.graph;
        // A loss that was only guessed, for a model that came without one, must not make coordinates pass for classes.
        if (std::ranges::count(project.notes, describeProposal(project.training.losses)) > 0)
            project.training.losses.clear();
        const auto turn = acquireJobLock(cancelled);
        return adviseOnInference(request, data, *makeBackend(backend));
    }
    const OpenedData data = openForTraining(project, cancelled);
    request.ranges = data.ranges;
    request.optimizerState = project.optimizerState.get();
    // Each trial takes the job lock for itself. This only waits for it, so that the wait is no part of the time limit.
    std::ignore = acquireJobLock(cancelled);
    return advise(request, *data.source, *makeBackend(backend));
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
