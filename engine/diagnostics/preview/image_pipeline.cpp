#include "engine/diagnostics/preview/image_pipeline.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/model/catalogue.h"
#include "engine/model/channels_first.h"

namespace mantissa {
namespace {

enum class PipelineRole { None, PassThrough, Stage };

PipelineRole roleOf(const Layer& layer) {
    const auto format = layer.config.find(kDataFormat);
    if (format != layer.config.end() && format->second == Value(kChannelsFirst)) return PipelineRole::None;
    if (hasTrait(layer.className, LayerTrait::Preprocesses)) return PipelineRole::Stage;
    return hasTrait(layer.className, LayerTrait::PreviewPassThrough) ? PipelineRole::PassThrough : PipelineRole::None;
}

/// Returns the rank, without the batch axis, of the shape in the setting `key` of an InputLayer or a Reshape.
size_t sampleRankOf(const Layer& layer, const char* key) {
    const auto sizes = layer.config.find(key);
    if (sizes == layer.config.end() || !sizes->second.is<Value::List>()) return 0;
    return sizes->second.as<Value::List>().size() - (layer.className == kInputClass ? 1 : 0);
}

/// Whether the input holds images. Greyscale images may arrive without a channel axis, if a Reshape adds one at once.
bool takesImages(const Graph& graph, const Node& input, const std::vector<size_t>& consumers) {
    const Layer* const layer = graph.findLayer(input.layer);
    if (layer == nullptr || layer->className != kInputClass) return false;
    const size_t rank = sampleRankOf(*layer, "batch_shape");
    return rank == 3 ||
           (rank == 2 && std::ranges::any_of(consumers, [&](size_t consumer) {
                const Layer* const next = graph.findLayer(graph.nodes[consumer].layer);
                return next != nullptr && next->className == "Reshape" && sampleRankOf(*next, "target_shape") == 3;
            }));
}

/// Drops the pass-through layers that lead to no stage.
Graph withoutUnusedPassThroughs(const Graph& reached) {
    std::set<std::string> needed{reached.nodes.front().name};
    for (const Output& output : reached.outputs) needed.insert(output.name);
    for (size_t i = reached.nodes.size(); i-- > 1;) {
        if (needed.contains(reached.nodes[i].name)) needed.insert(reached.nodes[i].sources().front().node);
    }
    Graph kept{reached.name, {}, {}, reached.outputs};
    for (const Node& node : reached.nodes) {
        if (!needed.contains(node.name)) continue;
        kept.nodes.push_back(node);
        if (kept.findLayer(node.layer) == nullptr) kept.layers.push_back(*reached.findLayer(node.layer));
    }
    return kept;
}

}  // namespace

Graph extractImagePipeline(const Graph& graph) {
    const std::vector<std::vector<size_t>> consumers = graph.consumers();
    Graph reached{graph.name};
    for (const size_t index : graph.topologicalOrder()) {
        const Node& node = graph.nodes[index];
        const std::vector<Source> sources = node.sources();
        const bool joins = reached.nodes.empty() ? takesImages(graph, node, consumers[index])
                                                 : sources.size() == 1 && reached.findNode(sources[0].node) != nullptr;
        const Layer* const layer = joins ? graph.findLayer(node.layer) : nullptr;
        if (layer == nullptr || (!reached.nodes.empty() && roleOf(*layer) == PipelineRole::None)) continue;
        if (layer->className == "Reshape" && sampleRankOf(*layer, "target_shape") != 3) continue;
        reached.nodes.push_back(node);
        reached.layers.emplace_back(*layer).inputDtype.clear();
        if (roleOf(*layer) == PipelineRole::Stage) reached.outputs.push_back({node.name, {node.name}});
    }
    return reached.nodes.empty() ? reached : withoutUnusedPassThroughs(reached);
}

std::string lastNodeInDataUnits(const Graph& pipeline) {
    std::string last = pipeline.nodes.front().name;
    for (const Node& node : pipeline.nodes) {
        const std::string& className = pipeline.findLayer(node.layer)->className;
        if (hasTrait(className, LayerTrait::RescalesValues)) break;
        if (className != "Identity") last = node.name;
    }
    return last;
}

double AugmentationStrength::amount() const {
    if (setting.isNumber()) return std::abs(setting.number());
    const auto& ends = setting.as<Value::List>();
    return std::max(std::abs(ends.front().number()), std::abs(ends.back().number()));
}

Value AugmentationStrength::at(double wanted) const {
    if (setting.isNumber() || amount() == 0) return wanted;
    Value::List ends;
    for (const Value& end : setting.as<Value::List>()) ends.emplace_back(end.number() / amount() * wanted);
    return ends;
}

std::vector<AugmentationStrength> augmentationStrengths(const Graph& pipeline) {
    std::vector<AugmentationStrength> strengths;
    for (const Layer& layer : pipeline.layers) {
        for (const Field& field : layerSpec(layer.className).fields) {
            const auto given = layer.config.find(field.key);
            if ((field.kind != FieldKind::Interval && field.key != "stddev") || given == layer.config.end() ||
                given->second.isNull())
                continue;
            if (!whyRefused([&] { std::ignore = Settings({field}, {*given}); }))
                strengths.push_back({layer.name, field.key, field.help, given->second});
        }
    }
    return strengths;
}

}  // namespace mantissa
