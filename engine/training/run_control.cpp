#include "engine/training/run_control.h"

namespace mantissa {

template <class Change>
void RunControl::command(const Change& change) {
    const std::lock_guard lock(mutex_);
    change();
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

bool RunControl::stopRequested() const {
    const std::lock_guard lock(mutex_);
    return stopped_;
}

bool RunControl::awaitStep() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopped_ || !paused_ || stepsGranted_ > 0; });
    if (stepsGranted_ > 0) --stepsGranted_;
    return !stopped_;
}

}  // namespace mantissa
