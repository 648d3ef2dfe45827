#pragma once

#include <future>

#include "engine/support/timing.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Loads each training batch on another thread while the step before it runs. If loading is so quick that a thread
/// would cost more, the batch is loaded when it is asked for.
class BatchPrefetcher {
public:
    BatchPrefetcher(BatchSource& source, int64_t firstStep) : source_(source), step_(firstStep) { prefetch(); }

    Batch next(bool hasSuccessor) {
        Batch batch = pending_.get();
        ++step_;
        if (hasSuccessor) prefetch();
        return batch;
    }

    /// Waits until no batch is being loaded, so that the caller may ask the source for other training batches.
    void waitUntilIdle() const {
        if (pending_.valid()) pending_.wait();
    }

private:
    void prefetch() {
        constexpr double kQuickMilliseconds = 0.5;
        pending_ = std::async(milliseconds_ < kQuickMilliseconds ? std::launch::deferred : std::launch::async, [this] {
            const double start = nowInMilliseconds();
            Batch batch = source_.training(step_);
            milliseconds_ = nowInMilliseconds() - start;
            return batch;
        });
    }

    BatchSource& source_;
    int64_t step_;
    double milliseconds_ = 0;  // How long the last batch took to load.
    std::future<Batch> pending_;
};

}  // namespace mantissa
