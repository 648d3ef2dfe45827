#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>

#include "engine/numerics/policy.h"
#include "engine/support/cancelled.h"

namespace mantissa {

/// Something that is changed between two steps.
struct RunChange {
    /// New policies, by the variant's index.
    std::map<size_t, Policies> policies{};
    /// Holds from then on in place of any schedule, for every variant and the twin.
    std::optional<double> learningRate{};
    /// By the variant's index, a layer whose latest overflow is to be cured by widening.
    std::map<size_t, std::string> mends{};
    /// For every variant that scales its loss.
    std::optional<double> lossScale{};
};

/// Two jobs at once would have two OpenMP teams fight for the same cores, so each holds this while it works. Unlocked
/// if `cancelled` says yes while it waits.
std::unique_lock<std::timed_mutex> awaitTurn(const Cancelled& cancelled);

/// Commands from any thread, which reach the experiment between its steps.
class RunControl {
public:
    /// It also stops once `cancelled` says so, unless it is paused.
    explicit RunControl(Cancelled cancelled = {}) : cancelled_(std::move(cancelled)) {}

    void pause();
    void resume();
    /// Pauses after one more step.
    void singleStep();
    void stop();
    /// Takes effect before the next step, and at once while paused.
    void change(RunChange change);

    /// Nothing is queued past this step until it has been recorded, so a change in answer to its record is on time.
    void holdAfter(int64_t step);

    bool stopRequested() const;
    /// For the experiment's thread: passes changes to `apply`, waits while it is paused, and says whether to take
    /// another step. Ahead of anything but going straight on, it calls `settle`.
    bool awaitStep(int64_t stepsTaken, const std::function<void()>& settle,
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
