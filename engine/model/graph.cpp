#include "engine/model/graph.h"

#include <algorithm>

#include "engine/support/text.h"

namespace mantissa {

Source Graph::add(Layer layer, std::vector<Source> inputs) {
    Node& node = nodes.emplace_back(Node{layer.name, layer.name});
    if (!inputs.empty()) node.ports[kMainPort] = std::move(inputs);
    layers.push_back(std::move(layer));
    return {node.name};
}

const Layer* Graph::findLayer(const std::string& layerName) const {
    const auto found = std::ranges::find(layers, layerName, &Layer::name);
    return found == layers.end() ? nullptr : &*found;
}

std::string callName(const std::string& layer, size_t call) {
    return call == 0 ? layer : text(layer, '#', call + 1);
}

}  // namespace mantissa
