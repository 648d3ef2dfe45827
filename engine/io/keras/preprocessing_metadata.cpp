#include "engine/io/keras/preprocessing_metadata.h"

#include <algorithm>

#include "engine/io/project/data_json.h"

namespace mantissa {
namespace {

DataSpec withoutPathsAndSplit(DataSpec data) {
    data.path.clear();
    data.generator.reset();
    data.validationPath.clear();
    data.validationSplit = 0;
    return data;
}

/// Returns whether `saved` has exactly the layers that an export of `unscaled` would add, and nothing else reads their
/// input.
bool isUneditedExport(const Graph& saved, const Graph& unscaled, const InputScaling& scaling) {
    Graph expected = unscaled;
    Policies policies;
    insertScaling(scaling, expected, policies);
    const auto hasNode = [&](const Node& node) {
        const Node* const found = saved.findNode(node.name);
        return found != nullptr && found->ports == node.ports;
    };
    const auto hasLayer = [&](const Layer& layer) {
        const Layer* const found = saved.findLayer(layer.name);
        if (found == nullptr || ClassConfig{found->className, found->config}.isOn("invert")) return false;
        return std::ranges::all_of(layer.config, [&](const auto& setting) {
            return found->config.contains(setting.first) && found->config.at(setting.first) == setting.second;
        });
    };
    return saved.nodes.size() == expected.nodes.size() && std::ranges::all_of(expected.nodes, hasNode) &&
           std::ranges::all_of(scaling.layers, hasLayer);
}

}  // namespace

Config writePreprocessingMetadata(const DataSpec& data, const Graph& graph,
                                  const std::optional<InputScaling>& scaling) {
    Config written{{"data", writeData(withoutPathsAndSplit(data), {})}};
    if (!scaling) return written;
    Value::List names;
    for (const Layer& layer : scaling->layers) names.emplace_back(layer.name);
    written["scaling_layers"] = names;
    Config replaced;
    for (const auto& setting : scaling->inputSettings)
        replaced[setting.first] = graph.findLayer(scaling->input)->config.at(setting.first);
    if (!replaced.empty()) written["input_settings"] = replaced;
    return written;
}

DataSpec takePreprocessingMetadata(const JsonCursor& metadata, Graph& graph) {
    DataSpec data = withoutPathsAndSplit(readData(metadata["data"], {}));
    std::vector<std::string> names;
    for (const JsonCursor& name : metadata["scaling_layers"].items()) {
        if (graph.findLayer(name.string()) != nullptr) names.push_back(name.string());
    }
    if (names.empty()) return data;

    Graph unscaled = graph;
    for (const std::string& name : names) unscaled.remove(name);
    const std::optional<InputScaling> scaling = inputScalingFor(unscaled, data);
    if (!scaling || !isUneditedExport(graph, unscaled, *scaling)) {
        data.standardize = false;
        return data;
    }
    for (const auto& [key, value] : metadata["input_settings"].config())
        unscaled.findLayer(scaling->input)->config[key] = value;
    graph = std::move(unscaled);
    return data;
}

}  // namespace mantissa
