#pragma once

#include <deque>

#include "engine/diagnostics/probes/probe_step.h"
#include "engine/diagnostics/skip_cause.h"
#include "engine/distributed/replica_group.h"

namespace mantissa {

/// Means over a batch.
struct Evaluation {
    std::vector<math::RowScore> scores;  // By objective.
    double penalty = 0;
    Array predictions{};  // Of the first objective, if they were asked for.
};

/// Throws InputError if the task's strategy cannot train under these policies.
void checkStrategy(const Task& task, const Policies& policies);

/// Copies of a model, each with its own state. They take a share of each batch, average what they found, and so commit
/// the same update or none. Under central storage only the first updates, and the others take its variables.
class Replicas {
public:
    /// This process's part of as many as the task asks for. The first works in `arena`. Without a team, all are here.
    /// Throws InputError.
    Replicas(const Task& task, const Policies& policies, const Weights& weights, Arena& arena, ReplicaGroup* group);

    std::deque<Runner>& all() { return runners_; }
    const Runner& first() const { return runners_.front(); }

    /// Makes the plans and the state for such a batch. Throws InputError.
    void prepare(Mode mode, const Batch& batch);

    /// As one replica would have it, so that any number can take it up. Every worker must ask.
    Weights readState();
    void restore(const Weights& state);

    struct Outcome {
        double loss = 0;               // Over the whole batch, with the regularizers.
        std::optional<Cause> cause{};  // If anything was not finite, and so nothing was committed.
        std::optional<UpdateTally> tally{};
        bool updateOverflowed = false;
    };
    Outcome step(Mode mode, const Batch& batch, const StepScalars& scalars);
    /// The first replica's share.
    Probed probe(const Batch& batch, const StepScalars& scalars);
    /// Within this process.
    Evaluation evaluate(const Batch& batch, bool withPredictions);

    /// The summary of each replica's part in a step that may not have run yet.
    struct Queued {
        std::vector<Runner::Result> summaries;
        int64_t rows;

        bool wasCommitted() const { return summaries.front().wasCommitted(); }
    };
    /// Does not wait. If anything is not finite, or `foundInf` is set already, it sets that and commits nothing. Not
    /// for a team that meets on the host.
    Queued enqueue(Mode mode, const Batch& batch, const StepScalars& scalars, Buffer& foundInf);
    /// Of one that was committed.
    Outcome outcomeOf(const Queued& queued) const;

private:
    using Results = std::vector<Runner::Result>;

    struct Share {
        int64_t firstRow;
        int64_t rows;
        double weight;

        static Share of(size_t part, size_t parts, int64_t rows);
    };

    size_t total() const { return static_cast<size_t>(first().task().replicas); }
    /// `replica` counts over all workers.
    Share shareOf(size_t replica, int64_t rows) const;
    /// Calls `use` with the rows and controls of one of this process's replicas.
    template <class Use>
    void withShare(size_t local, const Batch& batch, StepScalars scalars, const Use& use) const;
    Results runPasses(Mode mode, const Batch& batch, const StepScalars& scalars);
    void weighMaskedLosses(const Results& results, int64_t rows);
    double lossOf(const Results& results, int64_t rows) const;
    void handOutVariables();

    // replica_averaging.cpp
    void average(const Results& results, int64_t rows, double lossScale);
    void averageInPlace(const Results& results, int64_t rows);
    void averageOnHost(const Results& results, int64_t rows, double lossScale);

    ReplicaGroup alone_;
    ReplicaGroup& group_;
    size_t firstReplica_;
    int64_t fullRows_ = 0;      // Of the largest batch so far.
    std::deque<Arena> arenas_;  // Each replica's gradients must last until all have theirs.
    std::deque<Runner> runners_;
    Arena means_;
    /// By the first replica's plan and the batch's rows.
    std::map<std::pair<const Plan*, int64_t>, Executable> averagers_;
};

}  // namespace mantissa
