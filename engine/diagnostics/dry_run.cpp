#include "engine/diagnostics/dry_run.h"

#include <algorithm>
#include <set>

#include "engine/numerics/random.h"

namespace mantissa {
namespace {

constexpr int64_t kMaxDryRunRows = 32;
constexpr int64_t kMaxDryRunValues = int64_t{1} << 24;

/// Returns the valid part of a graph, with every node made an output.
Graph withEveryNodeAsOutput(const Graph& graph, const LoweredModel& model) {
    Graph part{graph.name};
    std::set<std::string> called;
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
        if (model.results[node].empty()) continue;
        const Node& kept = part.nodes.emplace_back(graph.nodes[node]);
        part.outputs.push_back({kept.name, {kept.name}});
        called.insert(kept.layer);
    }
    for (const Layer& layer : graph.layers) {
        if (called.contains(layer.name)) part.layers.emplace_back(layer).inputDtype.clear();
    }
    return part;
}

Batch randomBatch(const LoweredModel& model, int64_t rows) {
    Batch batch{rows};
    for (const auto& [name, tensor] : model.inputs) {
        const Shape shape = withBatch(rows, withoutBatch(model.program.shape(tensor)));
        const RandomKey key = RandomKey().with(name);
        std::vector<float> values(elementCount(shape));
        const std::optional<int64_t> vocabularySize = model.vocabularySizeOf(tensor);
        for (uint32_t i = 0; i < values.size(); ++i)
            values[i] = vocabularySize ? static_cast<float>(key.bits32(i) % *vocabularySize)
                                       : 2 * uniformFromBits(key.bits32(i)) - 1;
        batch.inputs[name] = {shape, std::move(values)};
    }
    return batch;
}

}  // namespace

std::map<std::string, ValueRange> dryRunBatch(Task task, const Policies& policies, const Weights& weights,
                                              std::optional<Batch> batch, Backend& backend) {
    const LoweredModel model = lower(task.graph, policies, {.training = true});
    int64_t values = 1;
    for (const std::vector<MaskedTensor>& results : model.results)
        values += results.empty() ? 0 : model.program.type(results.front().tensor).size();
    // A large model gets fewer rows, so that the answer comes at once.
    const int64_t rows = std::clamp<int64_t>(kMaxDryRunValues / values, 2, kMaxDryRunRows);
    task.graph = withEveryNodeAsOutput(task.graph, model);
    if (task.graph.nodes.empty()) return {};

    Arena arena(backend);
    Runner runner(std::move(task), policies, weights, arena);
    const Runner::Result result =
        runner.run(Mode::InferAsInTraining, batch ? sliceRows(*batch, 0, rows) : randomBatch(model, rows), {.step = 1});
    std::map<std::string, ValueRange> ranges;
    for (const auto& [name, tensor] : result.plan().outputs) ranges[name] = rangeOf(result.read(tensor));
    return ranges;
}

}  // namespace mantissa
