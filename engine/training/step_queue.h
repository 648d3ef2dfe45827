#pragma once

#include <deque>
#include <set>

#include "engine/training/queue_tuner.h"
#include "engine/training/run_group.h"

namespace mantissa {

/// The most steps that are queued for each wait. Twice as many batches are then held in memory.
inline constexpr int64_t kMaxStepsPerExecution = 256;

/// A value of steps_per_execution that asks for it to be tuned, even on a back end that gains little from a queue.
inline constexpr int64_t kTunedStepsPerExecution = -1;

/// A training step whose results have not been read yet.
struct PendingStep {
    int64_t number;
    Batch batch;
    std::set<size_t> probedVariants{};
    std::map<const Trainer*, Replicas::Queued> queued{};
    std::map<size_t, std::function<double()>> divergences{};  // By variant. Calling one waits for the device.
    std::function<double()> drift{};                          // Likewise, for the nudged twin.

    /// Whether the device has taken this step for that trainer, and applied its update.
    bool wasCommitted(const Trainer& trainer) const;
    /// Returns the queued step's result. If the step was never queued, or was voided, it is taken now.
    StepResult finish(Trainer& trainer) const;
};

/// Keeps steps queued on the device ahead of the host, as Keras's steps_per_execution does. A step that is not finite
/// sets a flag on the device that voids all the steps behind it, and the host then takes those again one by one.
/// Where nothing is gained by running ahead, it holds one step at a time, and finish() takes that step.
class StepQueue {
public:
    /// `stepsPerExecution` may be kTunedStepsPerExecution, or 0, which is tuned on a GPU and 1 elsewhere. `mayRunAhead`
    /// is false if replicas must synchronize through the host in each step.
    StepQueue(Backend& backend, int64_t stepsPerExecution, bool mayRunAhead);

    bool runsAhead() const { return foundInf_ != nullptr; }
    size_t size() const { return pending_.size(); }

    /// Adds a step, and if the queue runs ahead, launches it for the twin and for each active variant.
    void push(int64_t number, Batch batch, RunGroup& group);
    /// Adds a step that is not to be launched ahead, and leaves the time before now out of its duration.
    void pushUnlaunched(PendingStep step);
    /// Returns how many steps should be read now. One execution stays queued, so that the device has work meanwhile.
    size_t countDue() const;

    /// `startedAt` is on the clock of nowInMilliseconds(), and allows for the step's part of the wait for the device.
    using Finish = std::function<void(const PendingStep& step, double startedAt)>;
    /// Hands the oldest `count` steps to `finish`, and all the others too if a skip has voided them.
    void pop(size_t count, const Finish& finish);

    /// Leaves the time before now out of the next steps' durations.
    void restartClock() { waitingSince_ = nowInMilliseconds(); }
    const RunningMedian& stepMilliseconds() const { return stepMilliseconds_; }

private:
    size_t stepsPerExecution_;
    std::optional<QueueTuner> tuner_;
    /// All the trainers share this flag, so that they stay in lockstep after a skip. Null unless the queue runs ahead.
    std::unique_ptr<Buffer> foundInf_;
    std::deque<PendingStep> pending_;
    double waitingSince_ = 0;
    RunningMedian stepMilliseconds_;
};

}  // namespace mantissa
