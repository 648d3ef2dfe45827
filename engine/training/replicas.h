#pragma once

#include <deque>

#include "engine/training/cause.h"
#include "engine/training/probing.h"

namespace mantissa {

/// Mirrored copies of a model, each with its own state. They take a share of each batch, average what they found in
/// float32, and so commit the same update or none. They take turns on one back end.
class Replicas {
public:
    /// There are as many as the task asks for. The first works in `arena`. Throws InputError.
    Replicas(const Task& task, const Policies& policies, const Weights& weights, Arena& arena);

    std::deque<Runner>& all() { return runners_; }
    const Runner& first() const { return runners_.front(); }

    /// Makes the first replica's plan for a batch of so many rows. Throws InputError.
    void prepare(Mode mode, const Batch& batch);

    struct Outcome {
        double loss = 0;               // Over the whole batch, with the regularizers.
        std::optional<Cause> cause{};  // If anything was not finite, and so nothing was committed.
        std::optional<UpdateTally> tally{};
        bool updateOverflowed = false;
    };
    Outcome step(Mode mode, const Batch& batch, const Controls& controls);
    /// The first replica's share.
    Probed probe(const Batch& batch, const Controls& controls);

    /// The summary of each replica's part in a step that may not have run yet.
    struct Queued {
        std::vector<Runner::Result> summaries;
        int64_t rows;

        bool wasCommitted() const { return summaries.front().wasCommitted(); }
    };
    /// Does not wait. If anything is not finite, or `latch` is set already, it sets that and commits nothing.
    Queued enqueue(Mode mode, const Batch& batch, const Controls& controls, Buffer& latch);
    /// Of one that was committed.
    Outcome outcomeOf(const Queued& queued) const;

private:
    struct Share {
        int64_t firstRow;
        int64_t rows;
        double weight;
    };

    Share shareOf(size_t replica, int64_t rows) const;
    /// Calls `use` with a replica's own rows and controls.
    template <class Use>
    void withShare(size_t replica, const Batch& batch, Controls controls, const Use& use) const;
    void average(const std::vector<Runner::Result>& results, int64_t rows);

    std::deque<Arena> arenas_;  // Each replica's gradients must last until all have theirs.
    std::deque<Runner> runners_;
    Arena means_;
    std::map<std::pair<const Plan*, int64_t>, Executable>
        averagers_;  // By the first replica's plan and the batch's rows.
};

}  // namespace mantissa
