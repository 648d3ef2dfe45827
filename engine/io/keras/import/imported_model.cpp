#include "engine/io/keras/import/imported_model.h"

#include <algorithm>

#include "engine/io/keras/import/flatten_model.h"
#include "engine/io/keras/import/keras2_upgrade.h"
#include "engine/io/keras/import/mask_rules.h"
#include "engine/io/keras/import/stored_settings.h"
#include "engine/io/keras/import/substituted_layers.h"
#include "engine/model/traced_layers.h"

namespace mantissa {

KerasModel readKerasModel(const KerasFile& saved) {
    const JsonCursor model(saved.model);
    const KerasVersion version = saved.version;
    if (!model.value().is<Config>()) model.refuseAsNot("an object");
    Value config = withInputLayer(model);
    if (version.isKeras2()) config = upgradeKeras2Config(JsonCursor(config));
    KerasModel read = flattenModel(JsonCursor(config), version);
    addStoredSettings(read, saved);
    if (hasTracedLayers(read.graph)) return read;  // Tracing has made every mask explicit.
    restorePositionEmbeddings(read);
    restoreRandomCrops(read, version);
    if (version.isKeras2()) {
        endMasksAtOperations(read);
    } else {
        if (version <= KerasVersion{3, 3}) endMasksAtMerges(read);
        applyKeras3MaskRules(read, version >= KerasVersion{3, 16});
    }
    if (version >= KerasVersion{3, 8}) endMasksAfterAttention(read);
    dropImplicitMasks(read);
    return read;
}

void listCallsByLayer(Graph& graph) {
    std::map<std::string_view, size_t> indices;
    for (const Layer& layer : graph.layers) indices.emplace(layer.name, indices.size());
    std::ranges::stable_sort(graph.nodes, {}, [&](const Node& node) { return indices.at(node.layer); });
}

void dropUnusedOperations(KerasModel& model) {
    Graph& graph = model.graph;
    std::set<std::string> used;
    for (const Output& output : graph.outputs) used.insert(output.source.node);
    for (const Node& node : graph.nodes) {
        if (model.operations.contains(node.layer)) continue;
        for (const Source& source : node.sources()) used.insert(source.node);
    }
    used = graph.withAncestors(std::move(used));
    std::erase_if(graph.nodes,
                  [&](const Node& node) { return model.operations.contains(node.layer) && !used.contains(node.name); });
    std::erase_if(graph.layers, [&](const Layer& layer) {
        return model.operations.contains(layer.name) && !used.contains(layer.name);
    });
}

}  // namespace mantissa
