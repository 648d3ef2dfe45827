#include "engine/training/checkpointer.h"

namespace mantissa {

void Checkpointer::startTimer() {
    if (rule_) dueAt_ = nowInMilliseconds() + rule_->everyMilliseconds;
}

bool Checkpointer::isDue(int64_t step, ReplicaGroup& workers) const {
    if (!rule_) return false;
    if (rule_->everySteps > 0) return step % rule_->everySteps == 0;
    return workers.any(nowInMilliseconds() >= dueAt_);
}

void Checkpointer::save(const std::vector<size_t>& variants, const RecordSink& sink) {
    constexpr double kMaxFractionOfTime = 0.01;
    if (!rule_ || variants.empty()) return;
    const double start = nowInMilliseconds();
    const auto snapshotOf = [](const Twin& each) {
        return each.isTraining() ? std::make_shared<const TrainerSnapshot>(each.trainer->snapshot()) : nullptr;
    };
    const auto twin = snapshotOf(group_.twin), nudged = snapshotOf(group_.nudged);
    Checkpoints all;
    for (const size_t variant : variants) {
        const LiveRun& run = group_.runs[variant];
        Checkpoint checkpoint{static_cast<const RunProgress&>(run),
                              run.trainer->runner().policies(),
                              group_.learningRate,
                              run.trainer->snapshot(),
                              twin,
                              nudged};
        for (auto& entry : checkpoint.progress.fixableSkips) entry.second.batch = {};
        if (run.stopping) checkpoint.stopping = run.stopping->state();
        if (probes_) checkpoint.probes = probes_->state();
        all[variant] = std::make_shared<const Checkpoint>(std::move(checkpoint));
    }
    sink({variants.front(), std::move(all)});
    const double now = nowInMilliseconds();
    dueAt_ = now + std::max(rule_->everyMilliseconds, (now - start) / kMaxFractionOfTime);
}

void Checkpointer::restore(const std::vector<Checkpoint>& checkpoints, BatchSource& source) {
    for (size_t i = 0; i < group_.runs.size(); ++i) {
        const Checkpoint& checkpoint = checkpoints.at(i);
        LiveRun& run = group_.runs[i];
        run.trainer->requireFits(checkpoint.trainer);
        if (const auto& best = checkpoint.stopping.best; best && best->snapshot)
            run.trainer->requireFits(*best->snapshot);
        run.trainer->setPolicies(checkpoint.policies);
        run.trainer->restore(checkpoint.trainer);
        // Whatever made the run fail may have driven the loss scale to its minimum.
        if (checkpoint.progress.totals.status == RunStatus::Failed)
            run.trainer->setLossScale(run.trainer->scaler().settings().initial);
        static_cast<RunProgress&>(run) = checkpoint.progress;
        run.totals.status = RunStatus::Running;
        run.totals.evidence.reset();
        for (auto& [layer, skip] : run.fixableSkips) skip.batch = source.training(skip.step);
        if (run.stopping) run.stopping->restore(checkpoint.stopping);
    }
    const Checkpoint& first = checkpoints.front();
    Twin& twin = group_.twin;
    twin.hasFailed = twin.exists() && !first.twin;
    if (twin.isTraining()) {
        within("the twin", [&] { twin.trainer->requireFits(*first.twin); });
        twin.trainer->restore(*first.twin);
    }
    if (!first.nudgedTwin || first.step() >= group_.nudgedUntil) group_.nudged = {};
    if (group_.nudged.exists()) {
        within("the nudged twin", [&] { group_.nudged.trainer->requireFits(*first.nudgedTwin); });
        group_.nudged.trainer->restore(*first.nudgedTwin);
    }
    group_.restoreLearningRate(first.learningRate);
    if (probes_) probes_->restore(first.probes);
}

}  // namespace mantissa
