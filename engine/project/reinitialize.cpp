#include "engine/project/reinitialize.h"
#include "engine/model/modules.h"
#include "engine/model/traced_layers.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

/// Returns, as nested lists, the part of the array that begins at element `first` and spans the axes from `axis` on.
Value toNestedLists(const Array& array, size_t axis = 0, int64_t first = 0) {
    if (axis == array.shape.size()) return array.at(first);
    const int64_t stride = elementCount(array.shape, axis + 1, array.shape.size());
    Value::List items;
    for (int64_t i = 0; i < array.shape[axis]; ++i) items.push_back(toNestedLists(array, axis + 1, first + i * stride));
    return items;
}

template <class Test>
bool allOf(const Array& array, const Test& test) {
    return visitValues([&](const auto& values) { return std::ranges::all_of(values, test); }, array.values);
}

}  // namespace

void reinitializeWeights(Project& project) {
    if (hasModules(project.graph))
        refuse("an exported PyTorch model does not say how to draw its weights. Export a freshly built one.");
    if (hasTracedLayers(project.graph))
        refuse("a traced Keras layer does not say how to draw its weights. Export a freshly built model.");
    const Weights& weights = *project.weights;
    for (Layer& layer : project.graph.layers) {
        const auto mean = weights.find(layer.name + "/mean"), variance = weights.find(layer.name + "/variance");
        if (layer.className != "Normalization" || mean == weights.end() || variance == weights.end()) continue;
        const bool isAdapted = !allOf(mean->second, [](double value) { return value == 0; }) ||
                               !allOf(variance->second, [](double value) { return value == 1; });
        const auto isFinite = [](double value) { return std::isfinite(value); };
        if (!isAdapted || !allOf(mean->second, isFinite) || !allOf(variance->second, isFinite)) continue;
        layer.config["mean"] = toNestedLists(mean->second);
        layer.config["variance"] = toNestedLists(variance->second);
    }
    project.dropAllWeights();
}

}  // namespace mantissa
