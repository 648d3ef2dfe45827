#pragma once

#include <deque>

#include "engine/diagnostics/probes/probe_step.h"
#include "engine/diagnostics/skip_cause.h"
#include "engine/distributed/replica_group.h"

namespace mantissa {

/// The mean scores and the regularization penalty of a batch.
struct Evaluation {
    std::vector<math::RowScore> scores;  // By objective.
    double penalty = 0;
    Array predictions{};  // The first objective's predictions, if they were asked for.
    /// By objective: the shape of one row's predictions, and their mask, whose shape is empty if there is none.
    std::vector<Shape> rowShapes{};
    std::vector<Array> masks{};
    std::map<std::string, Array> ownTargets{};  // See Plan.
};

/// Throws InputError if the task's strategy cannot train under these policies.
void checkStrategy(const Task& task, const Policies& policies);

/// Data-parallel copies of a model, each with its own state. Each takes a shard of every batch. They average their
/// gradients, and so all commit the same update or none. Under central storage only the first updates, and the others
/// copy its variables.
class Replicas {
public:
    /// Makes this process's part of the replicas that the task asks for, or all of them if `group` is null. The first
    /// works in `arena`. Throws InputError.
    Replicas(const Task& task, const Policies& policies, const Weights& weights, Arena& arena, ReplicaGroup* group);

    std::deque<Runner>& all() { return runners_; }
    const Runner& first() const { return runners_.front(); }

    /// Compiles the plans and creates the state for such a batch. Throws InputError.
    void prepare(Mode mode, const Batch& batch);

    /// Returns the state as a single replica would hold it, so that any number can restore it. Every worker must call
    /// it.
    Weights readState();
    void restore(const Weights& state);

    /// Values of Plan::statistics, for each of this process's replicas. Empty if there are none.
    using Statistics = std::vector<Weights>;
    /// Stores these values in the state, and returns the ones that they replace.
    Statistics exchange(const Statistics& values);

    struct Outcome {
        double loss = 0;               // The loss over the whole batch, with the regularizers.
        std::optional<Cause> cause{};  // Set if anything was not finite, and so nothing was committed.
        std::optional<UpdateTally> tally{};
        bool updateOverflowed = false;
        Statistics statistics{};  // Their next values, if nothing was committed.
    };
    Outcome step(Mode mode, const Batch& batch, const StepScalars& scalars);
    /// Probes the first replica's shard of the batch.
    ProbeResult probe(const Batch& batch, const StepScalars& scalars, std::span<const Recipe> otherRecipes);
    /// Evaluates the whole batch within this process.
    Evaluation evaluate(const Batch& batch, bool withPredictions);

    /// The summary of each replica's part in a step that may not have run yet.
    struct Queued {
        std::vector<Runner::Result> summaries;
        int64_t rows;

        bool wasCommitted() const { return summaries.front().wasCommitted(); }
    };
    /// Queues a step without waiting. If anything is not finite, or `foundInf` is set already, the step sets that flag
    /// and commits nothing. It cannot be used if the group synchronizes on the host.
    Queued enqueue(Mode mode, const Batch& batch, const StepScalars& scalars, Buffer& foundInf);
    /// Returns the outcome of a queued step that was committed.
    Outcome outcomeOf(const Queued& queued) const;

private:
    using Results = std::vector<Runner::Result>;

    /// Returns the values that the step would give Plan::statistics. It is a collective.
    Statistics nextStatistics(const Results& results, int64_t rows);

    /// One replica's rows of a batch. `weight` is their fraction of the batch.
    struct Shard {
        int64_t firstRow;
        int64_t rows;
        double weight;

        static Shard of(size_t part, size_t parts, int64_t rows);
    };

    size_t total() const { return static_cast<size_t>(first().task().replicas); }
    /// `replica` counts over all workers.
    Shard shardOf(size_t replica, int64_t rows) const;
    /// Calls `use` with the shard and the step scalars of one of this process's replicas.
    template <class Use>
    void withShard(size_t local, const Batch& batch, StepScalars scalars, const Use& use) const;
    Results runPasses(Mode mode, const Batch& batch, const StepScalars& scalars);
    /// Weights each replica's masked losses by its unmasked fraction, so that their mean is that of the whole batch.
    void weightMaskedLosses(const Results& results, int64_t rows);
    /// Gives each replica the total of the others' parts of each SharedSum.
    void exchangeSums(const Results& results, int64_t rows);
    double meanLoss(const Results& results, int64_t rows) const;
    void broadcastVariables();

    // replica_averaging.cpp
    void average(const Results& results, int64_t rows, double lossScale);
    void shareMaxima(const Results& results, int64_t rows);
    void averageInPlace(const Results& results, int64_t rows);
    void averageOnDevices(const Results& results, int64_t rows);
    void averageOnHost(const Results& results, int64_t rows, double lossScale);

    ReplicaGroup singleProcess_;
    ReplicaGroup& group_;
    size_t firstReplica_;
    int64_t fullRows_ = 0;      // The number of rows in the largest batch so far.
    std::deque<Arena> arenas_;  // One for each replica but the first, as gradients must last until they are averaged.
    std::deque<Runner> runners_;
    Arena means_;
    /// The compiled averaging, by the first replica's plan and the batch's number of rows.
    std::map<std::pair<const Plan*, int64_t>, Executable> averagers_;

    /// The memory in which one replica's tensors are summed over the devices, as in DistributedDataParallel.
    struct Bucket {
        Arena memory;
        /// What fills it and what empties it, by the replica's plan and the batch's number of rows.
        std::map<std::pair<const Plan*, int64_t>, std::pair<Executable, Executable>> copies{};
    };
    std::deque<Bucket> buckets_;
};

}  // namespace mantissa
