#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>

#include "engine/numerics/policy.h"
#include "engine/support/cancelled.h"

namespace mantissa {

/// A request to change an experiment between two steps.
struct RunChange {
    /// New policies, by the variant's index.
    std::map<size_t, Policies> policies{};
    /// A constant rate that replaces any schedule from then on, for every variant and the twin.
    std::optional<double> learningRate{};
    /// The layer whose latest overflow is to be fixed by widening, by the variant's index.
    std::map<size_t, std::string> layersToFix{};
    /// The new scale for every variant that scales its loss.
    std::optional<double> lossScale{};
};

/// Waits for the process-wide lock that each training or profiling job holds while it works, because two OpenMP teams
/// would fight for the same cores. The result is unlocked if `cancelled` returns true during the wait.
std::unique_lock<std::timed_mutex> acquireJobLock(const Cancelled& cancelled);

/// Pauses, steps, changes or stops an experiment from any thread. The commands take effect between its steps.
class RunControl {
public:
    /// The run also stops once `cancelled` returns true, unless it is paused.
    explicit RunControl(Cancelled cancelled = {}) : cancelled_(std::move(cancelled)) {}

    void pause();
    void resume();
    /// Pauses after one more step.
    void singleStep();
    void stop();
    /// Takes effect before the next step, and at once while paused.
    void change(RunChange change);

    /// Queues nothing past this step until it has been recorded, so that a change in answer to its record is on time.
    void holdAfter(int64_t step);

    bool stopRequested() const;
    /// The experiment's thread calls this before each step. It passes changes to `apply`, waits while the run is
    /// paused, and returns whether to take another step. Unless the run goes straight on, it first calls `drainQueue`.
    bool awaitStep(int64_t stepsTaken, const std::function<void()>& drainQueue,
                   const std::function<void(const RunChange&)>& apply);

private:
    template <class Command>
    void command(const Command& run);

    Cancelled cancelled_;
    mutable std::mutex mutex_;
    std::condition_variable changed_;
    bool paused_ = false;
    bool stopped_ = false;
    int stepsGranted_ = 0;
    std::vector<RunChange> changes_;
    std::set<int64_t> holds_;
};

}  // namespace mantissa
