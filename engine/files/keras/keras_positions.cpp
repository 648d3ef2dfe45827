#include "engine/files/keras/keras_positions.h"

#include "engine/files/keras/keras_masks.h"
#include "engine/files/keras/keras_operations.h"

namespace mantissa {
namespace {

/// The sequence whose steps are counted on the way to a node, if they are.
std::optional<Source> countedSequence(const Graph& graph, const Node* node) {
    static const std::vector<Configured> kCounting{
        {"Affine", {{"offset", -1}}}, {kCumsumClass, {{"axis", 1}}}, {"OnesLike"}, {"Any", {{"axis", -1}}}};
    for (const Configured& wanted : kCounting) {
        if (node->sources().size() != 1) return std::nullopt;
        node = graph.findNode(node->sources().front().node);
        Layer layer = *graph.findLayer(node->layer);
        std::erase_if(layer.config, [](const auto& entry) { return entry.second == Value(false); });
        if (layer.className != wanted.className || layer.config != wanted.config) return std::nullopt;
    }
    return node->sources().size() == 1 ? std::optional(node->sources().front()) : std::nullopt;
}

}  // namespace

void recognisePositionEmbeddings(KerasModel& model) {
    Graph& graph = model.graph;
    if (std::ranges::count(graph.layers, kCumsumClass, &Layer::className) == 0) return;
    for (Layer& layer : graph.layers) {
        if (layer.className != "Embedding" || Configured{"", layer.config}.isOn("mask_zero")) continue;
        std::vector<std::pair<Node*, std::optional<Source>>> calls;
        for (Node& node : graph.nodes) {
            if (node.layer == layer.name) calls.emplace_back(&node, countedSequence(graph, &node));
        }
        if (!std::ranges::all_of(calls, [](const auto& call) { return call.second.has_value(); })) continue;
        for (const auto& [node, sequence] : calls) node->ports = {{kMainPort, {sequence.value_or(Source{})}}};
        layer.className = "PositionEmbedding";
        layer.config["sequence_length"] = layer.config["input_dim"];
        layer.config["add"] = false;
        for (const char* key : {"input_dim", "output_dim", "mask_zero"}) layer.config.erase(key);
    }
    dropUnusedOperations(model);
}

}  // namespace mantissa
