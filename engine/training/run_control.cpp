#include "engine/training/run_control.h"

#include <utility>

namespace mantissa {

std::unique_lock<std::timed_mutex> acquireJobLock(const Cancelled& cancelled) {
    static std::timed_mutex jobMutex;
    std::unique_lock lock(jobMutex, std::defer_lock);
    while (!(cancelled && cancelled()) && !lock.try_lock_for(std::chrono::milliseconds(50))) {
    }
    return lock;
}

template <class Command>
void RunControl::command(const Command& run) {
    const std::lock_guard lock(mutex_);
    run();
    changed_.notify_all();
}

void RunControl::pause() {
    command([this] { paused_ = true; });
}

void RunControl::resume() {
    command([this] {
        paused_ = false;
        stepsGranted_ = 0;
    });
}

void RunControl::singleStep() {
    command([this] {
        paused_ = true;
        ++stepsGranted_;
    });
}

void RunControl::stop() {
    command([this] { stopped_ = true; });
}

void RunControl::change(RunChange change) {
    command([&] { changes_.push_back(std::move(change)); });
}

void RunControl::holdAfter(int64_t step) {
    command([&] { holds_.insert(step); });
}

bool RunControl::stopRequested() const {
    const std::lock_guard lock(mutex_);
    return stopped_ || (cancelled_ && cancelled_());
}

bool RunControl::awaitStep(int64_t stepsTaken, const std::function<void()>& drainQueue,
                           const std::function<void(const RunChange&)>& apply) {
    if (stopRequested()) stop();
    std::unique_lock lock(mutex_);
    if (!stopped_ && !paused_ && changes_.empty() && !holds_.contains(stepsTaken)) return true;
    lock.unlock();
    drainQueue();
    lock.lock();
    for (;;) {
        changed_.wait(lock, [this] { return stopped_ || !paused_ || stepsGranted_ > 0 || !changes_.empty(); });
        if (changes_.empty()) break;
        const std::vector<RunChange> changes = std::exchange(changes_, {});
        lock.unlock();
        for (const RunChange& change : changes) apply(change);
        lock.lock();
    }
    if (stepsGranted_ > 0) --stepsGranted_;
    return !stopped_;
}

}  // namespace mantissa
