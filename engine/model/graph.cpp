#include "engine/model/graph.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "engine/support/text.h"

namespace mantissa {

Config Node::configOf(const Layer& called) const {
    Config config = called.config;
    for (const auto& [key, value] : flags) config[key] = value;
    return config;
}

std::vector<Source> Node::sources() const {
    std::vector<Source> all;
    for (const auto& entry : ports) all.insert(all.end(), entry.second.begin(), entry.second.end());
    return all;
}

Source Graph::add(Layer layer, std::vector<Source> inputs) {
    Node& node = nodes.emplace_back(Node{layer.name, layer.name});
    if (!inputs.empty()) node.ports[kMainPort] = std::move(inputs);
    layers.push_back(std::move(layer));
    return {node.name};
}

void Graph::remove(const std::string& layerName) {
    for (const Node& removed : nodes) {
        if (removed.layer != layerName) continue;
        const auto port = removed.ports.find(kMainPort);
        if (port == removed.ports.end() || port->second.empty()) continue;
        const auto bypass = [name = removed.name, first = port->second.front()](Source& source) {
            if (source.node == name) source = first;
        };
        for (Node& node : nodes) {
            for (auto& entry : node.ports) std::ranges::for_each(entry.second, bypass);
        }
        for (Output& output : outputs) bypass(output.source);
    }
    std::set<std::string> calls;
    for (const Node& node : nodes) {
        if (node.layer == layerName) calls.insert(node.name);
    }
    const auto isGone = [&](const Source& source) { return calls.contains(source.node); };
    for (Node& node : nodes) {
        for (auto& entry : node.ports) std::erase_if(entry.second, isGone);
        std::erase_if(node.ports, [](const auto& entry) { return entry.second.empty(); });
    }
    std::erase_if(outputs, [&](const Output& output) { return isGone(output.source); });
    std::erase_if(nodes, [&](const Node& node) { return calls.contains(node.name); });
    std::erase_if(layers, [name = layerName](const Layer& layer) { return layer.name == name; });
}

const Layer* Graph::findLayer(const std::string& layerName) const {
    const auto found = std::ranges::find(layers, layerName, &Layer::name);
    return found == layers.end() ? nullptr : &*found;
}

Layer* Graph::findLayer(const std::string& layerName) {
    return const_cast<Layer*>(std::as_const(*this).findLayer(layerName));
}

const Node* Graph::findNode(const std::string& nodeName) const {
    const auto found = std::ranges::find(nodes, nodeName, &Node::name);
    return found == nodes.end() ? nullptr : &*found;
}

Node* Graph::findNode(const std::string& nodeName) {
    return const_cast<Node*>(std::as_const(*this).findNode(nodeName));
}

std::vector<std::vector<size_t>> Graph::consumers() const {
    std::map<std::string_view, size_t> indices;
    for (size_t node = 0; node < nodes.size(); ++node) indices.emplace(nodes[node].name, node);
    std::vector<std::vector<size_t>> found(nodes.size());
    for (size_t node = 0; node < nodes.size(); ++node) {
        for (const Source& source : nodes[node].sources()) {
            if (const auto from = indices.find(source.node); from != indices.end()) found[from->second].push_back(node);
        }
    }
    return found;
}

std::vector<size_t> Graph::topologicalOrder() const {
    const std::vector<std::vector<size_t>> consumersOf = consumers();
    std::vector<size_t> inDegree(nodes.size()), sorted;
    for (const std::vector<size_t>& ofOneNode : consumersOf) {
        for (const size_t consumer : ofOneNode) ++inDegree[consumer];
    }
    std::set<size_t> ready;
    for (size_t node = 0; node < nodes.size(); ++node) {
        if (inDegree[node] == 0) ready.insert(node);
    }
    while (!ready.empty()) {
        sorted.push_back(ready.extract(ready.begin()).value());
        for (const size_t consumer : consumersOf[sorted.back()]) {
            if (--inDegree[consumer] == 0) ready.insert(consumer);
        }
    }
    return sorted;
}

std::set<std::string> Graph::withAncestors(std::set<std::string> nodeNames) const {
    for (const std::vector<size_t> sorted = topologicalOrder(); const size_t index : sorted | std::views::reverse) {
        if (!nodeNames.contains(nodes[index].name)) continue;
        for (const Source& source : nodes[index].sources()) nodeNames.insert(source.node);
    }
    return nodeNames;
}

std::string callName(const std::string& layer, size_t call) {
    return call == 0 ? layer : fmt::format("{}#{}", layer, call + 1);
}

}  // namespace mantissa
