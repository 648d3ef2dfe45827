#pragma once

#include "engine/data/array_source.h"
#include "engine/runs/run_log.h"
#include "engine/training/experiment.h"
#include "tests/support/models.h"

namespace mantissa::testing {

/// A project with its rows in memory.
struct Problem {
    Project project;
    Dataset rows;

    ArraySource source() const { return {rows, project.training}; }
};

/// Rows of that shape whose class, of three, can be learnt from their first values, under the loss that goes with it.
Problem classification(Graph graph, const Shape& sample, uint64_t seed, int64_t rows = 256);

struct Trained {
    std::vector<RunLog> runs;
    std::vector<std::vector<NamedArray>> weights;
    std::vector<std::shared_ptr<const OverflowSnapshot>> overflowSnapshots{};
    /// Each with how many records came before it.
    std::vector<std::pair<size_t, Checkpoints>> checkpoints{};
    /// Every record but those, with all its digits and none of its timings.
    std::vector<std::string> lines{};
};

struct TrainingOptions {
    bool probes = true;
    int64_t stepsPerExecution = 0;
    Backend* backend = nullptr;  // By default the CPU.
    std::function<void(RunControl&, const Record&)> watch{};
    const OverflowSnapshot* takenUp = nullptr;
    std::map<int64_t, RunChange> changes{};
    std::optional<CheckpointRule> checkpoints{};
    std::vector<Checkpoint> resumed{};
    ReplicaGroup* group = nullptr;
};

Trained trainOn(const Problem& problem, const TrainingOptions& options = {});

/// Of that kind. Null if there is none.
const EventRecord* findingIn(const RunLog& run, FindingKind kind);

/// Twelve layers, of which "up", "large" and "down" overflow float16 on the way forward.
Problem twelveLayers();

}  // namespace mantissa::testing
