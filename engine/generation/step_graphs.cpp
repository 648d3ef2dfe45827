#include "engine/generation/step_graphs.h"

#include <algorithm>
#include <set>

#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

using NodeNames = std::set<std::string>;

/// Returns the input node, and every node that depends on it.
NodeNames withDescendants(const Graph& graph, const std::string& input) {
    NodeNames after{input};
    for (const size_t index : graph.topologicalOrder()) {
        const Node& node = graph.nodes[index];
        if (std::ranges::any_of(node.sources(), [&](const Source& source) { return after.contains(source.node); }))
            after.insert(node.name);
    }
    return after;
}

/// Whether an attention node takes its keys or values from any of `nodes`.
bool attendsTo(const Node& node, const NodeNames& nodes) {
    const std::vector<Source>& inputs = node.ports.at(kMainPort);
    return std::ranges::any_of(std::span(inputs).subspan(inputs.size() > 1 ? 1 : 0),
                               [&](const Source& source) { return nodes.contains(source.node); });
}

/// Whether each step of the node's output depends on no other step of the history, except through a recurrent state.
bool worksStepByStep(const Layer& layer, const Node& node, const NodeNames& history) {
    const LayerSpec& spec = layerSpec(layer.className);
    const Config config = node.configOf(layer);
    const Settings settings(spec.fields, config, false);
    if (spec.has(LayerTrait::Recurrent) && spec.hasField("units"))
        return settings.flag("return_sequences") && !settings.flag("go_backwards") && !settings.flag("time_major");
    if (spec.has(LayerTrait::ProjectedAttention))
        return !attendsTo(node, history) && !settings.flag("use_causal_mask") && !settings.has("sliding_window");
    if (spec.className == "Affine")  // A constant with two axes or more could differ from step to step.
        return std::ranges::all_of(spec.fields, [&](const Field& field) {
            return field.kind != FieldKind::NumberArray || !settings.has(field.key) ||
                   settings.numberArray(field.key).shape.size() < 2;
        });
    const auto isLast = [](double axis) { return axis == -1 || axis == 2; };
    return spec.has(LayerTrait::PerTimeStep) &&
           (!spec.hasField("axis") || std::ranges::all_of(settings.reals("axis"), isLast));
}

Graph withoutUnusedNodes(Graph graph) {
    NodeNames outputs, layers;
    for (const Output& output : graph.outputs) outputs.insert(output.source.node);
    const NodeNames used = graph.withAncestors(std::move(outputs));
    std::erase_if(graph.nodes, [&](const Node& node) { return !used.contains(node.name); });
    for (const Node& node : graph.nodes) layers.insert(node.layer);
    std::erase_if(graph.layers, [&](const Layer& layer) { return !layers.contains(layer.name); });
    return graph;
}

bool outputsOneStep(const Graph& graph, const Policies& policies) {
    const LoweredModel model = lower(graph, policies);
    return model.diagnostics.empty() && model.program.shape(model.outputs[0].tensor)[1] == 1;
}

}  // namespace

std::optional<StepGraphs> makeStepGraphs(const Graph& graph, const TextSignature& signature, const Policies& policies) {
    if (!signature.history || signature.outputSteps == 0) return std::nullopt;
    const CharacterInput& input = *signature.history;
    const NodeNames history = withDescendants(graph, input.name);
    StepGraphs steps{
        withInputShapes(graph, {{input.name, input.oneHot ? Shape{1, input.vocabularySize} : Shape{1}}}), {}, policies};
    steps.policies.overrides = lowerChecked(graph, policies).policies;

    std::vector<Layer> stateInputs;
    std::map<std::string, std::vector<Source>> statesOf;
    for (const Node& node : graph.nodes) {
        Layer& layer = *steps.first.findLayer(node.layer);
        if (!history.contains(node.name)) continue;
        if (!worksStepByStep(layer, node, history)) return std::nullopt;
        if (!isRecurrent(layer.className)) continue;
        layer.config["return_state"] = true;
        layer.config["stateful"] = false;
        const bool isWide = !kFloat32.holds(steps.policies.of(layer.name).compute);
        for (size_t state = 1; state <= layerSpec(layer.className).stateCount(); ++state) {
            const std::string name = fmt::format("{} state {}", node.name, state);
            const Value shape = batchShapeOf({std::llround(layer.config.at("units").number())});
            stateInputs.push_back(
                {name, kInputClass, {{"batch_shape", shape}, {"dtype", isWide ? "float64" : "float32"}}});
            statesOf[node.name].push_back({name});
            steps.first.outputs.push_back({name, {node.name, state}});
        }
    }
    steps.next = steps.first;
    for (const Layer& stateInput : stateInputs) steps.next.add(stateInput);
    for (const auto& [node, states] : statesOf) steps.next.findNode(node)->ports[kStatePort] = states;
    if (!outputsOneStep(steps.next, steps.policies) || !outputsOneStep(steps.first, steps.policies))
        return std::nullopt;
    steps.next = withoutUnusedNodes(std::move(steps.next));
    return steps;
}

void requireCausal(const Graph& graph, const TextSignature& signature) {
    if (!signature.history || signature.outputSteps == 0) return;
    const NodeNames history = withDescendants(graph, signature.history->name);
    for (const Node& node : graph.nodes) {
        if (!history.contains(node.name)) continue;
        const Layer& layer = *graph.findLayer(node.layer);
        const LayerSpec& spec = layerSpec(layer.className);
        const Config config = node.configOf(layer);
        const Settings settings(spec.fields, config, false);
        const char* advice = nullptr;
        if (spec.has(LayerTrait::ReadsBothDirections) ||
            (spec.has(LayerTrait::Recurrent) && settings.flag("go_backwards")))
            advice = "Have it read forwards only.";
        if (spec.has(LayerTrait::ProjectedAttention) && attendsTo(node, history) && !settings.flag("use_causal_mask") &&
            !node.ports.contains("attention_mask"))
            advice = "Turn on use_causal_mask.";
        if (spec.has(LayerTrait::SamePaddingSeesLaterSteps) && settings.choice("padding") == "same" &&
            settings.reals("kernel_size")[0] > 1)
            advice = "Set its padding to causal.";
        if (advice != nullptr)
            refuse("the layer '{}' sees the characters that the model is to predict, so it cannot decode. {}",
                   layer.name, advice);
    }
}

}  // namespace mantissa
