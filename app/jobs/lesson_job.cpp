#include "app/jobs/lesson_job.h"

#include "app/jobs/sweep_job.h"
#include "engine/diagnostics/preview/image_pipeline.h"
#include "engine/runs/explanation.h"
#include "engine/support/overloaded.h"

namespace mantissa {

Outcome outcomeOf(const ShowPreview& show, const Project& project, const BackendChoice& backend) {
    const Graph pipeline = extractImagePipeline(project.graph);
    if (pipeline.outputs.empty()) refuse("the model has no layers that prepare or augment pictures.");
    const PreviewRequest request{pipeline,
                                 project.weights,
                                 project.variant(show.variant).policies,
                                 std::make_shared<const PreviewSamples>(loadSamples(pipeline, {.fullSize = true})),
                                 static_cast<uint64_t>(project.training.seed),
                                 show.narrowCoordinates};
    const auto preview = std::make_shared<Preview>(makePreview(request, {makeBackend(backend)}));
    preview->countLevels();
    return outcomeOf(preview);
}

TrainingRequest requestToFix(const Path& store, const std::vector<int64_t>& runs, const BackendChoice& backend) {
    for (const int64_t id : runs) {
        const RunLog run = Store(store, Store::Access::Existing).load(id);
        const std::optional<EventRecord> cause = explain(run).cause;
        if (!cause || !cause->isSkip() || !cause->finding.value_or(Finding{}).wideningMayCure()) continue;
        if (const std::optional<int64_t> step = run.overflowSnapshotFor(*cause))
            return requestToMend(store, id, *step, backend);
    }
    refuse("there is no overflow to fix. Go back to the step that trains, and do that first.");
}

std::optional<Outcome> LessonJob::carryOut(const LessonStep& step) {
    if (!step.action) return std::nullopt;
    step.applySettings(like_.project);
    return std::visit(
        Overloaded{
            [](const ShowLayer&) { return Outcome{}; },
            [&](const ShowPreview& show) { return outcomeOf(show, like_.project, like_.backend); },
            [&](const TrainVariants& some) {
                TrainingRequest request = like_;
                request.project = withVariants(like_.project, some.variants);
                return train(std::move(request));
            },
            [&](const SweepVariants& sweep) {
                return ofRuns(runSweep(experimentsOf(sweep, like_.project), like_, [](const SweepProgress&) {}));
            },
            [&](const FixOverflow&) { return train(requestToFix(like_.store, trained_, like_.backend)); },
            [](const auto& show) { return outcomeOf(show); },
        },
        *step.action);
}

Outcome LessonJob::train(TrainingRequest request) {
    TrainingJob job(std::move(request));
    RunControl control(like_.cancelled);
    job.run(control, [](const Record&) {});
    job.finish();
    trained_.clear();
    for (const RunLog& run : job.runs()) trained_.push_back(run.info.id);
    return ofRuns(trained_);
}

Outcome LessonJob::ofRuns(const std::vector<int64_t>& ids) const {
    if (like_.cancelled && like_.cancelled()) throw std::runtime_error("the lesson was stopped.");
    Store store(like_.store, Store::Access::Existing);
    return outcomeOfRuns(store, ids);
}

}  // namespace mantissa
