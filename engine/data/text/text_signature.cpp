#include "engine/data/text/text_signature.h"

#include <algorithm>
#include <set>

#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

const Layer& layerOf(const Graph& graph, const Node& node) {
    return *graph.findLayer(node.layer);
}

/// Returns the layers that take a node's output as a main input.
std::vector<std::string> consumersOf(const Graph& graph, const std::string& name) {
    std::vector<std::string> layers;
    for (const Node& node : graph.nodes) {
        const auto port = node.ports.find(kMainPort);
        if (port != node.ports.end() && std::ranges::count(port->second, name, &Source::node) > 0)
            layers.push_back(node.layer);
    }
    return layers;
}

CharacterInput characterInput(const Graph& graph, const LoweredModel& model, const NamedTensor& input) {
    const Shape sample = model.declaredSampleShape(input);
    const std::optional<int64_t> ids = model.vocabularySizeOf(input.tensor);
    if (sample.size() != 2 && (sample.size() != 1 || !ids))
        refuse(
            "the input '{}' is {}, but text needs [batch, steps] into an Embedding, or one-hot [batch, steps, "
            "characters].",
            input.name, describeBatched(withBatch(1, sample)));
    const bool oneHot = !ids;
    if (!oneHot && sample.size() == 2)
        refuse("the input '{}' feeds an Embedding, so for text it must be [batch, steps].", input.name);
    const bool masked = std::ranges::any_of(consumersOf(graph, input.name), [&](const std::string& name) {
        const ClassConfig layer = innermost(*graph.findLayer(name));
        return hasTrait(layer.className, LayerTrait::MasksPaddingValue) || layer.isOn("mask_zero");
    });
    return {input.name, oneHot, masked, sample[0], ids.value_or(sample.back())};
}

/// Sets a layer's setting, or that of the layer which it wraps.
void setInnermost(Config& config, const std::string& key, int64_t value) {
    if (!config.contains("layer")) {
        config[key] = value;
        return;
    }
    ClassConfig inner = ClassConfig::from(config.at("layer"));
    setInnermost(inner.config, key, value);
    config["layer"] = inner.asValue();
}

void resizeInput(Graph& graph, const CharacterInput& input, int64_t characters, int64_t steps, bool isTrained) {
    if (characters > input.vocabularySize && isTrained)
        refuse(Remedy::ReinitializeWeights,
               "the text has {} different characters, but the trained input '{}' has room for {}. Use the text that it "
               "was trained on, or fresh weights.",
               characters, input.name, input.vocabularySize);
    Shape sample{input.steps == kDynamicSize ? kDynamicSize : steps};
    if (input.oneHot) sample.push_back(std::max(input.vocabularySize, characters));
    if (sample[0] != input.steps || characters > input.vocabularySize)
        graph = withInputShapes(graph, {{input.name, sample}});
    for (const std::string& name : consumersOf(graph, input.name)) {
        Layer& layer = *graph.findLayer(name);
        const auto [className, config] = innermost(layer);
        if (hasTrait(className, LayerTrait::LooksUpIds) &&
            config.at("input_dim").number() < static_cast<double>(characters))
            setInnermost(layer.config, "input_dim", characters);
    }
}

/// Sets `key` on the last layer of the main path that has this setting.
void setOnMainPath(Graph& graph, const std::string& key, int64_t value) {
    for (const Node* const node : mainPathOf(graph)) {
        Layer& layer = *graph.findLayer(node->layer);
        if (innermost(layer).config.contains(key)) return setInnermost(layer.config, key, value);
    }
}

}  // namespace

std::vector<const Node*> mainPathOf(const Graph& graph) {
    std::vector<const Node*> path{graph.findNode(graph.outputs.front().source.node)};
    std::set<std::string> seen;
    // A depth-first search, since a merge may list a repeated vector first.
    std::vector<const Node*> repeating;
    while (!path.empty() && layerOf(graph, *path.back()).className != kInputClass) {
        const std::string& className = layerOf(graph, *path.back()).className;
        std::vector<Source> sources;
        if (!isSourceClass(className)) sources = path.back()->ports.at(kMainPort);
        if (hasTrait(className, LayerTrait::ProjectedAttention)) sources.resize(1);
        if (hasTrait(className, LayerTrait::RepeatsOverTime)) {
            if (repeating.empty()) repeating = path;
            sources.clear();
        }
        const auto next =
            std::ranges::find_if(sources, [&](const Source& source) { return !seen.contains(source.node); });
        if (next == sources.end()) {
            path.pop_back();
        } else {
            seen.insert(next->node);
            path.push_back(graph.findNode(next->node));
        }
    }
    return path.empty() ? repeating : path;
}

TextSignature textSignatureOf(const Graph& graph, DataTask task) {
    const LoweredModel model = lowerChecked(graph, {});
    const bool translates = task == DataTask::Translation;
    if (model.outputs.size() != 1 || model.inputs.size() > (translates ? 2 : 1))
        throw InputError(
            translates
                ? "translation needs a model with one output, and inputs for the sentence and its translation so far."
                : "next-character prediction needs a model with one input and one output.");
    TextSignature signature{.output = model.outputs[0].name};
    const Source& last = graph.outputs[0].source;
    const Shape shape = model.results[graph.findNode(last.node) - graph.nodes.data()][last.output].shape;
    if (shape.size() != 3 && (translates || shape.size() != 2))
        refuse("the output '{}' is {}, but must be [batch, steps, characters]. Turn on return_sequences.",
               signature.output, describeBatched(shape));
    signature.outputWidth = shape.back();
    signature.outputSteps = shape.size() == 3 ? shape[1] : 0;

    const std::string& first = mainPathOf(graph).back()->name;
    for (const NamedTensor& input : model.inputs) {
        const bool isHistory = !translates || (model.inputs.size() == 2 && input.name == first);
        (isHistory ? signature.history : signature.source) = characterInput(graph, model, input);
    }
    if (model.inputs.size() == 2 && !signature.history)
        refuse("the steps of the output '{}' follow neither input, so neither can be the translation so far.",
               signature.output);
    if (signature.history && signature.outputSteps != 0 && signature.outputSteps != signature.history->steps)
        refuse("the output '{}' must have a step for each step of the input '{}'.", signature.output,
               signature.history->name);
    return signature;
}

Graph resizedForVocabulary(Graph graph, const TextSignature& signature, const Vocabulary& vocabulary, bool isTrained) {
    const int64_t characters = std::ssize(vocabulary.target);
    if (signature.source)
        resizeInput(graph, *signature.source, std::ssize(vocabulary.source), vocabulary.sourceLength, isTrained);
    if (signature.history) resizeInput(graph, *signature.history, characters, vocabulary.targetLength, isTrained);
    if (!signature.history) setOnMainPath(graph, "n", vocabulary.targetLength);
    if (characters <= signature.outputWidth) return graph;
    if (isTrained)
        refuse(Remedy::ReinitializeWeights,
               "the text has {} different characters, but the trained output '{}' has {}. Use the text that it was "
               "trained on, or fresh weights.",
               characters, signature.output, counted(signature.outputWidth, "unit"));
    setOnMainPath(graph, "units", characters);
    return graph;
}

}  // namespace mantissa
