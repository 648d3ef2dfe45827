#include "engine/io/keras/keras_masks.h"

#include <ranges>
#include <set>
#include <span>

#include "engine/io/keras/layer_order.h"
#include "engine/model/catalogue.h"
#include "engine/model/lowering.h"

namespace mantissa {
namespace {

constexpr const char* kMaskEnds =
    "As in the Keras that saved it, a mask ends at a layer. Turn on keep_mask to pass it on.";

/// Whether the node is the end of what Keras's Concatenate does to its inputs' masks, in operations that Mantissa
/// lacks.
bool joinsConcatenatedMasks(const KerasModel& model, const Node& node) {
    if (!model.operations.contains(node.layer) || model.graph.findLayer(node.layer)->className != "Any") return false;
    if (node.sources().empty()) return false;
    const std::string& before = model.graph.findNode(node.sources().front().node)->layer;
    return model.operations.contains(before) && model.graph.findLayer(before)->className == "Concatenate";
}

Signal signalAt(const Graph& graph, const LoweredModel& lowered, const Source& source) {
    const std::vector<Signal>& results = lowered.results[graph.findNode(source.node) - graph.nodes.data()];
    return source.output < results.size() ? results[source.output] : Signal{kNoTensor};
}

bool recurs(const std::string& className) {
    return isRecurrent(className) || className == "Bidirectional";
}

/// Those with a call that `concerns` picks, and that a mask arrives at.
template <class Predicate>
std::set<std::string> maskedLayers(const Graph& graph, const Predicate& concerns) {
    std::set<std::string> layers;
    if (std::ranges::none_of(graph.nodes, concerns)) return layers;
    const LoweredModel lowered = lower(graph, {});
    const auto isMasked = [&](const Source& source) { return signalAt(graph, lowered, source).mask != kNoTensor; };
    for (const Node& node : graph.nodes) {
        if (!concerns(node) || !node.ports.contains(kMainPort)) continue;
        if (node.ports.contains(kMaskPort) || std::ranges::any_of(node.ports.at(kMainPort), isMasked))
            layers.insert(node.layer);
    }
    return layers;
}

void turnOffMaskWithStates(Config& config) {
    if (!config.contains("layer")) config[kMaskWithStates] = false;
    for (const char* key : {"layer", "backward_layer"}) {
        if (!config.contains(key) || config[key].isNull()) continue;
        Configured inner = Configured::from(config[key]);
        inner.config[kMaskWithStates] = false;
        config[key] = inner.asValue();
    }
}

void endMasks(KerasModel& model, bool isFrom316) {
    Graph& graph = model.graph;
    const auto endsMask = [&](const Node& node) {
        const Layer& layer = *graph.findLayer(node.layer);
        const LayerSpec* const spec = findLayerSpec(layer.className);
        if (model.operations.contains(layer.name)) return spec != nullptr && spec->hasField(kKeepMask);
        return isFrom316 && (layer.className == "TimeDistributed" ||
                             (recurs(layer.className) && innermost(layer).isOn("return_sequences")));
    };
    for (const std::string& name : maskedLayers(graph, endsMask)) {
        graph.findLayer(name)->config[kKeepMask] = false;
        model.notes[kMaskEnds].push_back(name);
    }
}

/// The nodes by their indices, as Keras runs them.
std::vector<size_t> runningOrder(const Graph& graph) {
    std::map<std::string_view, size_t> indices;
    for (const Node& node : graph.nodes) indices.emplace(node.name, &node - graph.nodes.data());
    std::vector<KerasCall> calls;
    for (const Node& node : graph.nodes) {
        KerasCall& call = calls.emplace_back(KerasCall{node.layer, {}});
        for (const bool isMain : {true, false}) {
            for (const auto& [port, sources] : node.ports) {
                for (size_t i = 0; (port == kMainPort) == isMain && i < sources.size(); ++i)
                    call.parents.push_back(indices.at(sources[i].node));
            }
        }
    }
    std::vector<size_t> outputs;
    outputs.reserve(graph.outputs.size());
    for (const Output& output : graph.outputs) outputs.push_back(indices.at(output.source.node));
    return kerasOrder(calls, outputs).calls;
}

/// Feeds the `later` nodes a copy of `source` without its mask. False if none of them reads it.
bool unmaskFor(std::span<const size_t> later, KerasModel& model, const Node& node, const Source& source) {
    Graph& graph = model.graph;
    const std::string name =
        fmt::format("{}{}_unmasked", source.node, source.output == 0 ? "" : fmt::format(":{}", source.output));
    if (graph.findNode(name) != nullptr || graph.findLayer(name) != nullptr) return false;
    bool isRead = false;
    for (const size_t index : later) {
        auto& ports = graph.nodes[index].ports;
        if (!ports.contains(kMainPort) || std::ranges::count(ports[kMainPort], source) == 0) continue;
        std::ranges::replace(ports[kMainPort], source, Source{name});
        isRead = true;
    }
    if (!isRead) return false;
    model.places.try_emplace(name);
    if (model.policies.contains(node.layer)) model.policies[name] = model.policies[node.layer];
    const auto place = std::ranges::find(graph.layers, node.layer, &Layer::name) + 1;
    graph.layers.insert(place, {name, "Identity", {{kKeepMask, false}}});
    graph.nodes.push_back({name, name, {{kMainPort, {source}}}});
    model.notes[kMaskEnds].push_back(name);
    return true;
}

}  // namespace

void dropUnusedOperations(KerasModel& model) {
    Graph& graph = model.graph;
    std::set<std::string> used;
    for (const Output& output : graph.outputs) used.insert(output.source.node);
    const auto isUnused = [&](const Node& node) {
        return model.operations.contains(node.layer) && !used.contains(node.name);
    };
    for (const std::vector<size_t> order = graph.order(); const size_t node : order | std::views::reverse) {
        if (isUnused(graph.nodes[node])) continue;
        for (const Source& source : graph.nodes[node].sources()) used.insert(source.node);
    }
    std::erase_if(graph.nodes, isUnused);
    std::erase_if(graph.layers, [&](const Layer& layer) {
        return model.operations.contains(layer.name) && !used.contains(layer.name);
    });
}

void loseAttendedMasks(KerasModel& model) {
    Graph& graph = model.graph;
    if (std::ranges::count(graph.layers, "MultiHeadAttention", &Layer::className) == 0) return;
    LoweredModel lowered = lower(graph, {{}, model.policies});
    const std::vector<size_t> order = runningOrder(graph);
    for (size_t done = 0; const size_t index : order) {
        const std::span later = std::span(order).subspan(++done);
        const Node node = graph.nodes[index];
        if (graph.findLayer(node.layer)->className != "MultiHeadAttention" || lowered.results[index].empty()) continue;
        for (const Source& source : node.ports.at(kMainPort)) {
            const Signal signal = signalAt(graph, lowered, source);
            if (signal.mask == kNoTensor ||
                lowered.program.format(signal.tensor) != lowered.policies[node.layer].compute)
                continue;
            if (unmaskFor(later, model, node, source)) lowered = lower(graph, {{}, model.policies});
        }
    }
    listCallsByLayer(graph);
}

void loseMasksAtOperations(KerasModel& model) {
    endMasks(model, false);
}

void loseMasksAtMerges(KerasModel& model) {
    const auto merges = [&](const Node& node) {
        const LayerSpec* const spec = findLayerSpec(model.graph.findLayer(node.layer)->className);
        return spec != nullptr && spec->hasField("hidden_by");
    };
    for (const std::string& name : maskedLayers(model.graph, merges)) {
        Layer& layer = *model.graph.findLayer(name);
        layer.config[kKeepMask] = false;
        if (layerSpec(layer.className).hasField("use_mask")) layer.config["use_mask"] = false;
        model.notes[kMaskEnds].push_back(name);
    }
}

void loseMasksAsKerasDoes(KerasModel& model, bool isFrom316) {
    endMasks(model, isFrom316);
    Graph& graph = model.graph;
    // Keras hands a mask to a call only if that has a single tensor argument.
    const auto overlooksMask = [](const Node& node) {
        return node.ports.contains(kStatePort) && !node.ports.contains(kMaskPort);
    };
    for (const std::string& name : maskedLayers(graph, overlooksMask)) {
        turnOffMaskWithStates(graph.findLayer(name)->config);
        model.notes["As in Keras, a call with initial states reads padding too, unless mask_with_states is turned on."]
            .push_back(name);
    }
}

void dropImplicitMasks(KerasModel& model) {
    if (model.operations.empty()) return;
    Graph& graph = model.graph;
    const auto dropMasks = [&](const auto& isImplicit) {
        for (Node& node : graph.nodes) {
            if (node.ports.contains(kMaskPort) && isImplicit(node)) node.ports.erase(kMaskPort);
        }
    };
    dropMasks([&](const Node& node) {
        return joinsConcatenatedMasks(model, *graph.findNode(node.ports.at(kMaskPort).front().node));
    });

    const LoweredModel lowered = lower(graph, {});
    const auto signalOf = [&](const Source& source) { return signalAt(graph, lowered, source); };
    dropMasks([&](const Node& node) {
        if (!node.ports.contains(kMainPort)) return false;
        const std::vector<Source>&masks = node.ports.at(kMaskPort), &inputs = node.ports.at(kMainPort);
        return !node.ports.contains(kStatePort) && std::ranges::all_of(masks, [&](const Source& mask) {
            return signalOf(mask).tensor != kNoTensor && std::ranges::any_of(inputs, [&](const Source& input) {
                       return signalOf(input).mask == signalOf(mask).tensor;
                   });
        });
    });
    dropUnusedOperations(model);
}

}  // namespace mantissa
