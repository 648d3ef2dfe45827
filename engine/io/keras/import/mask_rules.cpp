#include "engine/io/keras/import/mask_rules.h"

#include <algorithm>
#include <set>
#include <span>

#include "engine/io/keras/call_signatures.h"
#include "engine/io/keras/layer_order.h"
#include "engine/model/catalogue.h"
#include "engine/model/lowering.h"

namespace mantissa {
namespace {

constexpr const char* kMaskEndsNote =
    "As in the Keras that saved it, a mask ends at a layer. Turn on keep_mask to pass it on.";

/// Returns whether the node is the last of the operations with which Keras's Concatenate combines its inputs' masks.
/// Mantissa cannot run all of them.
bool joinsConcatenatedMasks(const KerasModel& model, const Node& node) {
    if (!model.operations.contains(node.layer) || model.graph.findLayer(node.layer)->className != "Any") return false;
    if (node.sources().empty()) return false;
    const std::string& before = model.graph.findNode(node.sources().front().node)->layer;
    return model.operations.contains(before) && model.graph.findLayer(before)->className == "Concat";
}

MaskedTensor signalAt(const Graph& graph, const LoweredModel& lowered, const Source& source) {
    const std::vector<MaskedTensor>& results = lowered.results[graph.findNode(source.node) - graph.nodes.data()];
    return source.output < results.size() ? results[source.output] : MaskedTensor{kNoTensor};
}

/// Returns the names of the layers that have a call which satisfies `isCandidate` and receives a mask.
template <class Predicate>
std::set<std::string> maskedLayers(const Graph& graph, const Predicate& isCandidate) {
    std::set<std::string> layers;
    if (std::ranges::none_of(graph.nodes, isCandidate)) return layers;
    const LoweredModel lowered = lower(graph, {});
    const auto isMasked = [&](const Source& source) { return signalAt(graph, lowered, source).mask != kNoTensor; };
    for (const Node& node : graph.nodes) {
        if (!isCandidate(node) || !node.ports.contains(kMainPort)) continue;
        if (node.ports.contains(kMaskPort) || std::ranges::any_of(node.ports.at(kMainPort), isMasked))
            layers.insert(node.layer);
    }
    return layers;
}

/// Turns mask_with_states off in a recurrent layer's config, or in the layers that a Bidirectional wraps.
void turnOffMaskWithStates(Config& config) {
    if (!config.contains("layer")) config[kMaskWithStates] = false;
    for (const char* key : {"layer", "backward_layer"}) {
        if (!config.contains(key) || config[key].isNull()) continue;
        ClassConfig inner = ClassConfig::from(config[key]);
        inner.config[kMaskWithStates] = false;
        config[key] = inner.asValue();
    }
}

/// Ends each mask at a keras.ops call and, if `isFrom316`, after a TimeDistributed or a recurrent layer that returns
/// sequences.
void endMasks(KerasModel& model, bool isFrom316) {
    Graph& graph = model.graph;
    const auto endsMask = [&](const Node& node) {
        const Layer& layer = *graph.findLayer(node.layer);
        const LayerSpec* const spec = findLayerSpec(layer.className);
        if (model.operations.contains(layer.name)) return spec != nullptr && spec->hasField(kKeepMask);
        return isFrom316 && (layer.className == "TimeDistributed" ||
                             (takesInitialState(layer.className) && innermost(layer).isOn("return_sequences")));
    };
    for (const std::string& name : maskedLayers(graph, endsMask)) {
        graph.findLayer(name)->config[kKeepMask] = false;
        model.notes[kMaskEndsNote].push_back(name);
    }
}

/// Returns the indices of the nodes in the order in which Keras runs them.
std::vector<size_t> executionOrder(const Graph& graph) {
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

/// Feeds the `later` nodes a copy of `source` without its mask. Returns false, and changes nothing, if none of them
/// reads it or the copy's name is taken.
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
    model.origins.try_emplace(name);
    if (model.policies.contains(node.layer)) model.policies[name] = model.policies[node.layer];
    const auto after = std::ranges::find(graph.layers, node.layer, &Layer::name) + 1;
    graph.layers.insert(after, {name, "Identity", {{kKeepMask, false}}});
    graph.nodes.push_back({name, name, {{kMainPort, {source}}}});
    model.notes[kMaskEndsNote].push_back(name);
    return true;
}

}  // namespace

void endMasksAfterAttention(KerasModel& model) {
    Graph& graph = model.graph;
    const auto isAttention = [](const Layer& layer) {
        return hasTrait(layer.className, LayerTrait::KerasStripsInputMasks);
    };
    if (std::ranges::none_of(graph.layers, isAttention)) return;
    LoweredModel lowered = lower(graph, {{}, model.policies});
    const std::vector<size_t> order = executionOrder(graph);
    for (size_t done = 0; const size_t index : order) {
        const std::span later = std::span(order).subspan(++done);
        const Node node = graph.nodes[index];
        if (!isAttention(*graph.findLayer(node.layer)) || lowered.results[index].empty()) continue;
        for (const Source& source : node.ports.at(kMainPort)) {
            const MaskedTensor signal = signalAt(graph, lowered, source);
            if (signal.mask == kNoTensor ||
                lowered.program.format(signal.tensor) != lowered.policies[node.layer].compute)
                continue;
            if (unmaskFor(later, model, node, source)) lowered = lower(graph, {{}, model.policies});
        }
    }
    listCallsByLayer(graph);
}

void endMasksAtOperations(KerasModel& model) {
    endMasks(model, false);
}

void endMasksAtMerges(KerasModel& model) {
    const auto merges = [&](const Node& node) {
        const LayerSpec* const spec = findLayerSpec(model.graph.findLayer(node.layer)->className);
        return spec != nullptr && spec->hasField("hidden_by");
    };
    for (const std::string& name : maskedLayers(model.graph, merges)) {
        Layer& layer = *model.graph.findLayer(name);
        layer.config[kKeepMask] = false;
        if (layerSpec(layer.className).hasField("use_mask")) layer.config["use_mask"] = false;
        model.notes[kMaskEndsNote].push_back(name);
    }
}

void applyKeras3MaskRules(KerasModel& model, bool isFrom316) {
    endMasks(model, isFrom316);
    Graph& graph = model.graph;
    // Keras passes a mask implicitly only to a call that has a single tensor argument.
    const auto ignoresMask = [](const Node& node) {
        return node.ports.contains(kStatePort) && !node.ports.contains(kMaskPort);
    };
    for (const std::string& name : maskedLayers(graph, ignoresMask)) {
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
