#pragma once

#include <condition_variable>
#include <mutex>

namespace mantissa {

/// Commands from any thread, which reach the experiment between its steps.
class RunControl {
public:
    void pause();
    void resume();
    /// Pauses after one more step.
    void singleStep();
    void stop();

    bool stopRequested() const;
    /// For the experiment's thread: waits while it is paused, and says whether to take another step.
    bool awaitStep();

private:
    template <class Change>
    void command(const Change& change);

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    bool paused_ = false;
    bool stopped_ = false;
    int stepsGranted_ = 0;
};

}  // namespace mantissa
