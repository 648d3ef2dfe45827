#include "app/jobs/lesson_job.h"

#include "app/jobs/sweep_job.h"
#include "engine/diagnostics/preview/image_pipeline.h"
#include "engine/runs/explain_run.h"
#include "engine/support/overloaded.h"

namespace mantissa {

ActionOutcome evaluateAction(const ShowPreview& show, const Project& project, const BackendChoice& backend) {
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
    return measurePreview(preview);
}

TrainingRequest requestToFixFirstOverflow(const Path& store, const std::vector<int64_t>& runs,
                                          const BackendChoice& backend) {
    for (const int64_t id : runs) {
        const RunLog run = Store(store, Store::Access::Existing).load(id);
        const std::optional<EventRecord> cause = explain(run).cause;
        if (!cause || !cause->isSkip() || !cause->finding.value_or(Finding{}).wideningMayCure()) continue;
        if (const std::optional<int64_t> step = run.overflowSnapshotFor(*cause))
            return requestToFixAtStep(store, id, *step, backend);
    }
    refuse("there is no overflow to fix. Go back to the step that trains, and do that first.");
}

std::optional<ActionOutcome> LessonJob::runStep(const LessonStep& step) {
    if (!step.action) return std::nullopt;
    step.applySettings(base_.project);
    return std::visit(Overloaded{
                          [](const ShowLayer&) { return ActionOutcome{}; },
                          [&](const ShowPreview& show) { return evaluateAction(show, base_.project, base_.backend); },
                          [&](const TrainVariants& action) {
                              TrainingRequest request = base_;
                              request.project = withVariants(base_.project, action.variants);
                              return train(std::move(request));
                          },
                          [&](const SweepVariants& sweep) {
                              return measureStoredRuns(
                                  runSweep(planLessonSweep(sweep, base_.project), base_, [](const SweepProgress&) {}));
                          },
                          [&](const FixOverflow&) {
                              return train(requestToFixFirstOverflow(base_.store, trainedRuns_, base_.backend));
                          },
                          [](const auto& show) { return evaluateAction(show); },
                      },
                      *step.action);
}

ActionOutcome LessonJob::train(TrainingRequest request) {
    TrainingJob job(std::move(request));
    RunControl control(base_.cancelled);
    job.run(control, [](const Record&) {});
    job.finish();
    trainedRuns_.clear();
    for (const RunLog& run : job.runs()) trainedRuns_.push_back(run.info.id);
    return measureStoredRuns(trainedRuns_);
}

ActionOutcome LessonJob::measureStoredRuns(const std::vector<int64_t>& ids) const {
    if (base_.cancelled && base_.cancelled()) throw std::runtime_error("the lesson was stopped.");
    Store store(base_.store, Store::Access::Existing);
    return measureRuns(store, ids);
}

}  // namespace mantissa
