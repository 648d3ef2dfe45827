#pragma once

#include "engine/data/array_source.h"
#include "engine/runs/run_log.h"
#include "engine/training/experiment.h"
#include "tests/support/models.h"

namespace mantissa::testing {

/// A project with its rows in memory.
struct ToyProblem {
    Project project;
    Dataset rows;

    ArraySource source() const { return {rows, project.training}; }
};

/// Returns an easy three-class problem for `graph`, with random rows of shape `sample` and a cross-entropy loss.
ToyProblem classification(Graph graph, const Shape& sample, uint64_t seed, int64_t rows = 256);

/// Everything that trainOn() recorded. `runs` and `weights` are by variant.
struct TrainingResult {
    std::vector<RunLog> runs;
    std::vector<std::vector<NamedArray>> weights;
    std::vector<std::shared_ptr<const OverflowSnapshot>> overflowSnapshots{};
    /// Each set of checkpoints, with the size that `lines` had when it was made.
    std::vector<std::pair<size_t, Checkpoints>> checkpoints{};
    /// The other records as text, with every digit and no timings, so that two runs can be compared exactly.
    std::vector<std::string> lines{};
};

struct TrainingOptions {
    bool probes = true;
    int64_t stepsPerExecution = 0;
    Backend* backend = nullptr;  // Null means the CPU back end.
    std::function<void(RunControl&, const Record&)> watch{};
    const OverflowSnapshot* fixFrom = nullptr;
    std::map<int64_t, RunChange> changes{};
    std::optional<CheckpointRule> checkpoints{};
    std::vector<Checkpoint> resumed{};
    ReplicaGroup* group = nullptr;
};

TrainingResult trainOn(const ToyProblem& problem, const TrainingOptions& options = {});

/// Returns the run's first event with that kind of finding, or null.
const EventRecord* firstFindingOfKind(const RunLog& run, FindingKind kind);

/// Returns a problem with twelve layers, of which "up", "large" and "down" overflow float16 on the way forward.
ToyProblem twelveLayerProblem();

}  // namespace mantissa::testing
