#include "app/window/trained_weights_tracker.h"

#include "app/jobs/trained_model.h"
#include "widgets/editor_state.h"

namespace mantissa {
namespace {

ChosenModel withProjectWeights(Project project, const Variant& variant, const QString& caveat) {
    project.variants = {variant};
    const QString weights = project.weights->empty() ? QObject::tr("untrained weights, drawn from the seed")
                                                     : QObject::tr("the project's starting weights");
    return {std::move(project), weights, caveat};
}

}  // namespace

void TrainedWeightsTracker::onRunsRequested(const TrainingRequest& request) {
    const int64_t parent = request.fixFrom      ? request.fixFrom->parent.info.id
                           : request.resumeFrom ? request.resumeFrom->runs.front().info.id
                                                : 0;
    const Project& open = document_.project();
    const bool continuesLatest = latest_.generation == document_.generation() && latest_.store == request.store &&
                                 std::ranges::count(latest_.runs, parent, &RunInfo::id) > 0;
    if (continuesLatest) {
        inProgress_ = latest_;
    } else if (parent == 0 ||
               (request.project.graph == open.graph && request.project.title == titleOf(open).toStdString())) {
        inProgress_ = {request.store, document_.generation(), open};
    }
}

void TrainedWeightsTracker::onRunsStarted(const std::vector<RunLog>& runs) {
    if (!inProgress_) return;
    for (auto run = runs.rbegin(); run != runs.rend(); ++run)
        inProgress_->runs.insert(inProgress_->runs.begin(), run->info);
    latest_ = *inProgress_;
}

std::function<ChosenModel()> TrainedWeightsTracker::modelFor(const Variant& variant) const {
    const Project& open = document_.project();
    if (inProgress_ && inProgress_->generation == document_.generation())
        refuse("it is being trained. Wait for the run to end, or stop it.");
    const bool wasTrained = latest_.generation == document_.generation() && latest_.project.weights == open.weights;
    if (!wasTrained || latest_.project.graph != open.graph) {
        const QString caveat =
            wasTrained
                ? QObject::tr("The model has been edited since its last run, so that run's weights are not used.")
                : "";
        return [=] { return withProjectWeights(open, variant, caveat); };
    }
    std::vector<RunInfo> runs = latest_.runs;
    std::ranges::stable_partition(runs, [&](const RunInfo& run) { return run.variant == variant.name; });
    const bool isVariantUnchanged = std::ranges::count(latest_.project.variants, variant) > 0;
    return [=, path = latest_.store] {
        Store store(path, Store::Access::Existing);
        const std::vector<RunLog> stored = store.list();
        for (const RunInfo& info : runs) {
            const auto run = std::ranges::find(stored, info.id, [](const RunLog& log) { return log.info.id; });
            if (run == stored.end() || !run->checkpointStep || !hasUsableWeights(loadEndOfRun(store, info.id)))
                continue;
            ChosenModel chosen{
                loadTrainedProject(store, info.id),
                QObject::tr("the weights of run %1 after step %L2").arg(info.id).arg(run->checkpointStep.value_or(0))};
            chosen.stepsPerEpoch = info.stepsPerEpoch;
            std::ranges::move(open.inputFiles(), std::back_inserter(chosen.project.openedFrom));
            // An unchanged variant keeps the policies that its run ended with, which a fix may have widened.
            if (info.variant != variant.name || !isVariantUnchanged) chosen.project.variants = {variant};
            if (info.variant != variant.name)
                chosen.caveat = QObject::tr("“%1” has no trained weights of its own, so these were trained under “%2”.")
                                    .arg(QString::fromStdString(variant.name), QString::fromStdString(info.variant));
            return chosen;
        }
        return withProjectWeights(
            open, variant,
            QObject::tr("Its last run failed, diverged or has been deleted, so it has no trained weights."));
    };
}

}  // namespace mantissa
