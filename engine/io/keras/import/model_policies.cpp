#include "engine/io/keras/import/model_policies.h"

#include <span>

#include "engine/io/keras/input_scaling.h"
#include "engine/model/lowering.h"

namespace mantissa {

Policies choosePolicies(const KerasModel& model) {
    std::map<Policy, int> counts;
    std::vector<std::pair<std::string, Policy>> layerPolicies;
    Policies policies{.global = {}, .framework = Framework::Keras};
    for (const Layer& layer : model.graph.layers) {
        if (!model.policies.contains(layer.name)) continue;
        if (isScalingLayer(layer)) {  // It reads raw numbers, so it keeps its policy if the global one changes.
            policies.overrides[layer.name] = model.policies.at(layer.name);
            continue;
        }
        layerPolicies.emplace_back(layer.name, model.policies.at(layer.name));
        if (!model.operations.contains(layer.name)) ++counts[layerPolicies.back().second];
    }
    for (int maxCount = 0; const auto& [layer, policy] : layerPolicies) {
        if (counts[policy] <= maxCount) continue;
        policies.global = policy;
        maxCount = counts[policy];
    }
    for (const auto& [layer, policy] : layerPolicies) {
        if (policy != policies.global) policies.overrides[layer] = policy;
    }
    return policies;
}

void applyNumpyRules(const KerasModel& model, Project& project) {
    Policies& policies = project.variants.front().policies;
    const Graph& graph = project.graph;
    LoweredModel lowered = lower(graph, policies);
    for (const size_t index : model.operations.empty() ? std::vector<size_t>{} : graph.topologicalOrder()) {
        const Node& node = graph.nodes[index];
        if (!model.operations.contains(node.layer) || lowered.results[index].empty() || !policies.of(node.layer).infers)
            continue;
        const TensorType result = lowered.program.type(lowered.results[index].front().tensor);
        const std::vector<Source> sources = node.sources();
        for (const Source& source : std::span(sources).first(sources.size() > 1 ? sources.size() : 0)) {
            const TensorType given = lowered.program.type(
                lowered.results[graph.findNode(source.node) - graph.nodes.data()][source.output].tensor);
            if (given.shape.size() != result.shape.size())
                refuse(
                    "layer '{}': its inputs differ in rank, so NumPy's rules would line the batch up with another "
                    "axis.",
                    node.layer);
            if (!given.isReal() || result.format.holds(given.format)) continue;
            const Format wider = given.format == kFloat64 ? kFloat64 : kFloat32;
            policies.overrides[node.layer] = {wider, wider};
        }
        if (!policies.of(node.layer).infers) lowered = lower(graph, policies);
    }
}

}  // namespace mantissa
