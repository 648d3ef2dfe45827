#include "engine/diagnostics/dry_run.h"

#include <algorithm>
#include <set>

#include "engine/model/modules.h"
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
        const auto shown = std::ranges::find_if(model.results[node], &MaskedTensor::isComputed);
        if (shown != model.results[node].end())
            part.outputs.push_back(
                {kept.name, {kept.name, static_cast<size_t>(shown - model.results[node].begin())}, !kept.code});
        called.insert(kept.layer);
    }
    for (const Layer& layer : graph.layers) {
        if (called.contains(layer.name)) part.layers.emplace_back(layer).inputDtype.clear();
    }
    return part;
}

Batch randomBatch(const LoweredModel& model, int64_t rows, bool hasMasks) {
    Batch batch{rows};
    for (const auto& [name, tensor] : model.inputs) {
        const Shape shape = withBatch(rows, withoutBatch(model.program.shape(tensor)));
        const RandomKey key = RandomKey().with(name);
        std::vector<float> values(elementCount(shape));
        const std::optional<int64_t> vocabularySize = model.vocabularySizeOf(tensor);
        for (uint32_t i = 0; i < values.size(); ++i)
            values[i] = vocabularySize ? static_cast<float>(key.bits32(i) % *vocabularySize)
                        : hasMasks && !model.program.type(tensor).isReal() ? 1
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
    const std::optional<int64_t> fixedRows = fixedBatchSizeOf(task.graph);
    const int64_t rows = fixedRows.value_or(std::clamp<int64_t>(kMaxDryRunValues / values, 2, kMaxDryRunRows));
    const bool isPyTorch = hasModules(task.graph);
    task.graph = withEveryNodeAsOutput(task.graph, model);
    if (task.graph.nodes.empty()) return {};

    Arena arena(backend);
    Runner runner(std::move(task), policies, weights, arena);
    const Runner::Result result = runner.run(
        isPyTorch ? Mode::Infer : Mode::InferAsInTraining,
        batch ? filledTo(sliceRows(*batch, 0, rows), fixedRows.value_or(0)) : randomBatch(model, rows, isPyTorch),
        {.step = 1});
    std::map<std::string, ValueRange> ranges;
    for (const auto& [name, tensor] : result.plan().outputs) ranges[name] = rangeOf(result.read(tensor));
    return ranges;
}

std::map<std::string, ValueRange> rangesByLayer(const Graph& graph, const std::map<std::string, ValueRange>& ofNodes) {
    const auto width = [](const ValueRange& range) { return std::pair(range.notFinite, range.magnitude()); };
    std::map<std::string, ValueRange> ranges;
    for (const Node& node : graph.nodes) {
        const auto own = ofNodes.find(node.name);
        if (own == ofNodes.end()) continue;
        ValueRange& widest = ranges.try_emplace(node.layer, own->second).first->second;
        if (width(own->second) > width(widest)) widest = own->second;
    }
    return ranges;
}

}  // namespace mantissa
