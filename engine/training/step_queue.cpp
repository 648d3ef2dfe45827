#include "engine/training/step_queue.h"

#include <algorithm>

namespace mantissa {

bool PendingStep::wasCommitted(const Trainer& trainer) const {
    return queued.contains(&trainer) && queued.at(&trainer).wasCommitted();
}

StepResult PendingStep::finish(Trainer& trainer) const {
    return wasCommitted(trainer) ? trainer.accept(queued.at(&trainer)) : trainer.step(batch, number);
}

StepQueue::StepQueue(Backend& backend, int64_t stepsPerExecution, bool mayRunAhead)
    : stepsPerExecution_(std::max<int64_t>(stepsPerExecution, 1)) {
    constexpr int64_t kInitialStepsOnGpu = 4;
    if (!mayRunAhead) return;
    const bool asynchronous = backend.info().asynchronous;
    if (stepsPerExecution == kTunedStepsPerExecution || (asynchronous && stepsPerExecution == 0))
        tuner_.emplace(asynchronous ? kInitialStepsOnGpu : 1, kMaxStepsPerExecution);
    if (asynchronous || tuner_ || stepsPerExecution_ > 1) foundInf_ = backend.allocate(sizeof(double));
}

void StepQueue::push(int64_t number, Batch batch, RunGroup& group) {
    const int64_t ahead = std::ssize(pending_);
    PendingStep& step = pending_.emplace_back(PendingStep{number, std::move(batch)});
    if (!runsAhead()) return;
    const auto launch = [&](Trainer& trainer) {
        step.queued.emplace(&trainer, trainer.enqueue(step.batch, number, ahead, *foundInf_));
    };
    const Twin& twin = group.twin;
    if (twin.isTraining()) launch(*twin.trainer);
    if (group.nudgesAt(number) && group.drift) {
        launch(*group.nudged.trainer);
        step.drift = group.drift->measure(group.nudged.trainer->runner(), twin.trainer->runner());
    }
    for (const size_t variant : group.activeVariants()) {
        LiveRun& run = group.runs[variant];
        launch(*run.trainer);
        if (twin.isTraining())
            step.divergences[variant] = run.divergence.measure(run.trainer->runner(), twin.trainer->runner());
    }
}

void StepQueue::pushUnlaunched(PendingStep step) {
    restartClock();
    pending_.push_back(std::move(step));
}

size_t StepQueue::countDue() const {
    if (!runsAhead()) return size();
    const size_t perExecution = tuner_ ? tuner_->value() : stepsPerExecution_;
    return size() >= 2 * perExecution ? size() - perExecution : 0;
}

void StepQueue::pop(size_t count, const Finish& finish) {
    if (count == 0) return;
    // The flag stays set, so the last of these steps shows whether any of them was voided.
    const bool voided =
        !std::ranges::all_of(pending_[count - 1].queued, [](const auto& entry) { return entry.second.wasCommitted(); });
    if (voided) {
        count = size();
        foundInf_->write(0, std::array<std::byte, sizeof(double)>{});
    }
    const double waitPerStep = (nowInMilliseconds() - waitingSince_) / static_cast<double>(count);
    for (; count > 0; --count) {
        const double startedAt = nowInMilliseconds() - waitPerStep;
        finish(pending_.front(), startedAt);
        pending_.pop_front();
        const double milliseconds = nowInMilliseconds() - startedAt;
        stepMilliseconds_.add(milliseconds);
        if (tuner_) tuner_->noteStep(milliseconds);
    }
    restartClock();
}

}  // namespace mantissa
