#include "engine/project/proposed_losses.h"

#include <ranges>
#include "engine/model/catalogue.h"
#include "engine/model/modules.h"

namespace mantissa {
namespace {

/// Returns what a PyTorch module's result amounts to, behind any views and casts.
Value finalOperation(const Graph& graph, Source source) {
    static const std::set<std::string> passes{"view", "permute", "slice", "expand", "to", "dropout"},
        logits{"linear", "addmm", "matmul", "log_softmax"};
    for (size_t steps = 0; steps < graph.nodes.size(); ++steps) {
        const Node* const node = graph.findNode(source.node);
        if (node == nullptr || !node->code || source.output >= node->code->outputs.size()) break;
        Value wanted = node->code->outputs[source.output];
        for (const ModuleOperation& operation : node->code->operations | std::views::reverse) {
            if (operation.results.empty() || Value(operation.results.front()) != wanted) continue;
            if (!passes.contains(operation.name)) return logits.contains(operation.name) ? "linear" : operation.name;
            wanted = Config(operation.arguments)[operation.name == "dropout" ? "input" : "self"];
        }
        const auto input =
            std::ranges::find_if(node->code->inputs, [&](const std::string& name) { return Value(name) == wanted; });
        if (const auto index = static_cast<size_t>(input - node->code->inputs.begin());
            index < node->sources().size()) {
            source = node->sources()[index];
        } else {
            break;
        }
    }
    return {};
}

/// Returns the operation behind an output of a traced layer, past any casts and views, and the input that it reads if
/// there are only those.
std::pair<ClassConfig, size_t> lastTracedOperation(const ModuleCode& code, size_t output) {
    static const std::set<std::string> passes{"Cast", "View", "Identity", "WithMask"};
    Value wanted = output < code.outputs.size() ? code.outputs[output] : "";
    for (const ModuleOperation& operation : code.operations | std::views::reverse) {
        if (operation.results.empty() || Value(operation.results.front()) != wanted) continue;
        if (operation.name == "Matmul" || operation.name == "Einsum") return {{"Dense", {{"activation", "linear"}}}, 0};
        if (!passes.contains(operation.name)) return {{operation.name, operation.arguments}, SIZE_MAX};
        const Value inputs = Config(operation.arguments)[kMainPort];
        wanted = inputs.is<Value::List>() && !inputs.as<Value::List>().empty() ? inputs.as<Value::List>()[0] : Value();
    }
    const auto input =
        std::ranges::find_if(code.inputs, [&](const std::string& name) { return Value(name) == wanted; });
    return {{"Identity"}, static_cast<size_t>(input - code.inputs.begin())};
}

/// Returns the last activation on the way to an output, behind any layers that only cast or reshape.
Value finalActivation(const Graph& graph, Source source) {
    for (size_t steps = 0; steps < graph.nodes.size(); ++steps) {
        const Node* const node = graph.findNode(source.node);
        if (node == nullptr) break;
        auto [layer, input] = node->code ? lastTracedOperation(*node->code, source.output)
                                         : std::pair{innermost(*graph.findLayer(node->layer)), size_t{0}};
        if (hasTrait(layer.className, LayerTrait::OutputsProbabilities)) return "softmax";
        const Value activation = layer.config["activation"];
        const bool passesThrough =
            hasTrait(layer.className, LayerTrait::PassesValuesThrough) ||
            (hasTrait(layer.className, LayerTrait::ActivationOnly) && activation == Value("linear"));
        if (!passesThrough || input >= node->sources().size()) return activation;
        source = node->sources()[input];
    }
    return {};
}

}  // namespace

std::vector<ClassConfig> candidateLosses(const Graph& graph, const LoweredModel& model, const Output& output) {
    const bool areLogits = hasModules(graph) && output.name.ends_with("logits");
    const Value activation = areLogits           ? "linear"
                             : hasModules(graph) ? finalOperation(graph, output.source)
                                                 : finalActivation(graph, output.source);
    const ClassConfig meanSquaredError{"MeanSquaredError"};
    if (activation == Value("softmax")) return {{"SparseCategoricalCrossentropy"}, {"CategoricalCrossentropy"}};
    if (activation == Value("sigmoid")) return {{"BinaryCrossentropy"}};
    const auto lowered = std::ranges::find(model.outputs, output.name, &NamedTensor::name);
    const Shape shape = lowered == model.outputs.end() ? Shape{} : model.program.shape(lowered->tensor);
    if (activation != Value("linear") || shape.size() < 2 || shape.back() == 1) return {meanSquaredError};
    const ClassConfig crossentropyFromLogits{"SparseCategoricalCrossentropy", {{"from_logits", true}}};
    return shape.size() == 2 || areLogits ? std::vector{crossentropyFromLogits, meanSquaredError}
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
