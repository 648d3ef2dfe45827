#include "engine/io/keras/import/substituted_layers.h"

#include "engine/io/keras/name_suffixes.h"
#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

/// If the node's input is cumsum(ones_like(any(x, -1)), 1) - 1, the step numbers of a sequence x, returns x.
std::optional<Source> numberedSequence(const Graph& graph, const Node* node) {
    static const std::vector<ClassConfig> kNumberingOperations{{"BroadcastSubtract", {{"x2", 1}}},
                                                               {"Cumsum", {{"axis", 1}}},
                                                               {"FullLike", {{"fill_value", 1}, {"dtype", "int32"}}},
                                                               {"Any", {{"axis", -1}}}};
    for (const ClassConfig& wanted : kNumberingOperations) {
        if (node->sources().size() != 1) return std::nullopt;
        node = graph.findNode(node->sources().front().node);
        Layer layer = *graph.findLayer(node->layer);
        std::erase_if(layer.config, [](const auto& entry) { return entry.second == Value(false); });
        if (layer.className != wanted.className || layer.config != wanted.config) return std::nullopt;
    }
    return node->sources().size() == 1 ? std::optional(node->sources().front()) : std::nullopt;
}

}  // namespace

void restorePositionEmbeddings(KerasModel& model) {
    Graph& graph = model.graph;
    if (std::ranges::count(graph.layers, "Cumsum", &Layer::className) == 0) return;
    for (Layer& layer : graph.layers) {
        if (layer.className != "Embedding" || ClassConfig{"", layer.config}.isOn("mask_zero")) continue;
        std::vector<std::pair<Node*, std::optional<Source>>> calls;
        for (Node& node : graph.nodes) {
            if (node.layer == layer.name) calls.emplace_back(&node, numberedSequence(graph, &node));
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

void restoreRandomCrops(KerasModel& model, KerasVersion version) {
    Graph& graph = model.graph;
    std::vector<std::string> followers;
    for (Layer& crop : graph.layers) {
        if (crop.className != "RandomCrop") continue;
        if (version <= KerasVersion{3, 5}) crop.config["at_inference"] = "largest_window";
        const Node* const next = graph.findNode(crop.name + kInferenceCropSuffix);
        if (next == nullptr || next->sources() != std::vector{Source{crop.name}}) continue;
        ClassConfig follower = innermost(*graph.findLayer(next->layer));
        if (follower.config["height"] != crop.config["height"] || follower.config["width"] != crop.config["width"])
            continue;
        if (follower.className == "Resizing") crop.config["at_inference"] = "largest_window";
        if (follower.className == "Resizing" || follower.className == "CenterCrop") followers.push_back(next->layer);
    }
    for (const std::string& name : followers) {
        graph.remove(name);
        for (Output& output : graph.outputs) output.name = output.name == name ? output.source.node : output.name;
    }
}

}  // namespace mantissa
