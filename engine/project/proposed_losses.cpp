#include "engine/project/proposed_losses.h"

#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

/// Returns the last activation on the way to a node, behind any layers that only cast or reshape.
Value finalActivation(const Graph& graph, const Node* node) {
    for (size_t steps = 0; node != nullptr && steps < graph.nodes.size(); ++steps) {
        ClassConfig layer = innermost(*graph.findLayer(node->layer));
        if (hasTrait(layer.className, LayerTrait::OutputsProbabilities)) return "softmax";
        const Value activation = layer.config["activation"];
        const bool passesThrough =
            hasTrait(layer.className, LayerTrait::PassesValuesThrough) ||
            (hasTrait(layer.className, LayerTrait::ActivationOnly) && activation == Value("linear"));
        if (!passesThrough || node->sources().empty()) return activation;
        node = graph.findNode(node->sources().front().node);
    }
    return {};
}

}  // namespace

std::vector<ClassConfig> candidateLosses(const Graph& graph, const LoweredModel& model, const Output& output) {
    const Value activation = finalActivation(graph, graph.findNode(output.source.node));
    const ClassConfig meanSquaredError{"MeanSquaredError"};
    if (activation == Value("softmax")) return {{"SparseCategoricalCrossentropy"}, {"CategoricalCrossentropy"}};
    if (activation == Value("sigmoid")) return {{"BinaryCrossentropy"}};
    const auto lowered = std::ranges::find(model.outputs, output.name, &NamedTensor::name);
    const Shape shape = lowered == model.outputs.end() ? Shape{} : model.program.shape(lowered->tensor);
    if (activation != Value("linear") || shape.size() < 2 || shape.back() == 1) return {meanSquaredError};
    const ClassConfig crossentropyFromLogits{"SparseCategoricalCrossentropy", {{"from_logits", true}}};
    return shape.size() == 2 ? std::vector{crossentropyFromLogits, meanSquaredError}
                             : std::vector{meanSquaredError, crossentropyFromLogits};
}

std::vector<OutputLoss> proposeLosses(const Graph& graph, const LoweredModel& model) {
    std::vector<OutputLoss> losses;
    losses.reserve(graph.outputs.size());
    for (const Output& output : graph.outputs)
        losses.push_back({output.name, candidateLosses(graph, model, output).front()});
    return losses;
}

std::string describeProposal(const std::vector<OutputLoss>& losses) {
    std::vector<std::string> parts;
    parts.reserve(losses.size());
    for (const auto& [output, loss, weight] : losses)
        parts.push_back(
            fmt::format("{}{} on '{}'", loss.className, loss.isOn("from_logits") ? " from logits" : "", output));
    return fmt::format(
        "The model was saved without a loss, so training is proposed with {}. Change that under Training, or with "
        "--set training.losses.0.class=NAME.",
        shortList(parts));
}

}  // namespace mantissa
