// The part of an experiment that makes backups, and goes on from them.

#include "engine/support/timing.h"
#include "engine/training/experiment.h"

namespace mantissa {

bool Experiment::isDueForBackup(int64_t number) const {
    if (!backups_ || number == totalSteps_) return false;
    if (backups_->everySteps > 0) return number % backups_->everySteps == 0;
    return team_.any(nowInMilliseconds() >= backupDueAt_);
}

void Experiment::backUp(const std::vector<size_t>& variants, const RecordSink& sink) {
    constexpr double kMostShareOfTime = 0.01;
    if (!backups_ || variants.empty()) return;
    const double start = nowInMilliseconds();
    const auto twin = twin_ && !twinFailed_ ? std::make_shared<const TrainerSnapshot>(twin_->snapshot()) : nullptr;
    Backups all;
    for (const size_t variant : variants) {
        const Run& run = runs_[variant];
        Backup backup{static_cast<const RunProgress&>(run), run.trainer->runner().policies(), learningRate_,
                      run.trainer->snapshot(), twin};
        for (auto& entry : backup.progress.faults) entry.second.batch = {};
        if (run.stopping) backup.stopping = run.stopping->state();
        if (schedule_) backup.probes = schedule_->state();
        all[variant] = std::make_shared<const Backup>(std::move(backup));
    }
    sink({variants.front(), std::move(all)});
    const double now = nowInMilliseconds();
    backupDueAt_ = now + std::max(backups_->everyMilliseconds, (now - start) / kMostShareOfTime);
}

void Experiment::setLearningRate(std::optional<double> rate) {
    learningRate_ = rate;
    if (!rate) return;
    for (const Run& run : runs_) run.trainer->setLearningRate(LearningRate(*rate));
    if (twin_) twin_->setLearningRate(LearningRate(*rate));
}

void Experiment::resume(const std::vector<Backup>& backups) {
    const Backup& common = backups.front();
    resumedAt_ = common.step();
    if (resumedAt_ > totalSteps_) refuse("it is of step ", resumedAt_, ", but the run has only ", totalSteps_, '.');
    for (size_t i = 0; i < runs_.size(); ++i) {
        const Backup& backup = backups.at(i);
        Run& run = runs_[i];
        run.trainer->requireFits(backup.own);
        if (const auto& best = backup.stopping.best; best && best->snapshot) run.trainer->requireFits(*best->snapshot);
        run.trainer->setPolicies(backup.policies);
        run.trainer->restore(backup.own);
        // Whatever ended the run may have driven the scale to its floor.
        if (backup.progress.tally.status == RunStatus::Failed)
            run.trainer->setLossScale(run.trainer->scaler().settings().initial);
        static_cast<RunProgress&>(run) = backup.progress;
        run.tally.status = RunStatus::Running;
        for (auto& [layer, fault] : run.faults) fault.batch = source_.training(fault.step);
        if (run.stopping) run.stopping->restore(backup.stopping);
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
