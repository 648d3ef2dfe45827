// The part of an experiment that makes backups, and goes on from them.

#include "engine/support/timing.h"
#include "engine/training/experiment.h"

namespace mantissa {

bool Experiment::isDueForCheckpoint(int64_t number) const {
    if (!checkpoints_ || number == totalSteps_) return false;
    if (checkpoints_->everySteps > 0) return number % checkpoints_->everySteps == 0;
    return group_.any(nowInMilliseconds() >= checkpointDueAt_);
}

void Experiment::saveCheckpoints(const std::vector<size_t>& variants, const RecordSink& sink) {
    constexpr double kMostShareOfTime = 0.01;
    if (!checkpoints_ || variants.empty()) return;
    const double start = nowInMilliseconds();
    const auto twin = twin_ && !twinFailed_ ? std::make_shared<const TrainerSnapshot>(twin_->snapshot()) : nullptr;
    Checkpoints all;
    for (const size_t variant : variants) {
        const Run& run = runs_[variant];
        Checkpoint checkpoint{static_cast<const RunProgress&>(run), run.trainer->runner().policies(), learningRate_,
                              run.trainer->snapshot(), twin};
        for (auto& entry : checkpoint.progress.faults) entry.second.batch = {};
        if (run.stopping) checkpoint.stopping = run.stopping->state();
        if (schedule_) checkpoint.probes = schedule_->state();
        all[variant] = std::make_shared<const Checkpoint>(std::move(checkpoint));
    }
    sink({variants.front(), std::move(all)});
    const double now = nowInMilliseconds();
    checkpointDueAt_ = now + std::max(checkpoints_->everyMilliseconds, (now - start) / kMostShareOfTime);
}

void Experiment::setLearningRate(std::optional<double> rate) {
    learningRate_ = rate;
    if (!rate) return;
    for (const Run& run : runs_) run.trainer->setLearningRate(LearningRate(*rate));
    if (twin_) twin_->setLearningRate(LearningRate(*rate));
}

void Experiment::resume(const std::vector<Checkpoint>& checkpoints) {
    const Checkpoint& common = checkpoints.front();
    resumedAt_ = common.step();
    if (resumedAt_ > totalSteps_) refuse("it is of step {}, but the run has only {}.", resumedAt_, totalSteps_);
    for (size_t i = 0; i < runs_.size(); ++i) {
        const Checkpoint& checkpoint = checkpoints.at(i);
        Run& run = runs_[i];
        run.trainer->requireFits(checkpoint.own);
        if (const auto& best = checkpoint.stopping.best; best && best->snapshot)
            run.trainer->requireFits(*best->snapshot);
        run.trainer->setPolicies(checkpoint.policies);
        run.trainer->restore(checkpoint.own);
        // Whatever ended the run may have driven the scale to its floor.
        if (checkpoint.progress.tally.status == RunStatus::Failed)
            run.trainer->setLossScale(run.trainer->scaler().settings().initial);
        static_cast<RunProgress&>(run) = checkpoint.progress;
        run.tally.status = RunStatus::Running;
        for (auto& [layer, fault] : run.faults) fault.batch = source_.training(fault.step);
        if (run.stopping) run.stopping->restore(checkpoint.stopping);
    }
    twinFailed_ = twin_ && !common.twin;
    if (twin_ && common.twin) {
        within("the twin", [&] { twin_->requireFits(*common.twin); });
        twin_->restore(*common.twin);
    }
    setLearningRate(common.learningRate);
    if (schedule_) schedule_->restore(common.probes);
}

}  // namespace mantissa
