#include "engine/model/aten/module_casts.h"

#include <algorithm>

#include "engine/model/modules.h"

namespace mantissa {

ModuleCasts::ModuleCasts(const Graph& graph, const Policies& policies) {
    std::set<std::string> integerInputs;
    for (const Layer& layer : graph.layers) {
        if (layer.className != kInputClass) continue;
        inputs_.insert(layer.name);
        const auto dtype = layer.config.find("dtype");
        if (dtype != layer.config.end() && dtype->second.describe().find("float") == std::string::npos)
            integerInputs.insert(layer.name);
    }
    std::map<std::string_view, const Node*> nodes;
    for (const Node& node : graph.nodes) {
        nodes[node.name] = &node;
        if (!inputs_.contains(node.layer)) layers_[modulePathOf(stackOf(node).back())] = node.layer;
    }

    for (const Node& node : graph.nodes) {
        for (const Source& source : node.sources()) {
            const auto from = nodes.find(source.node);
            if (from == nodes.end() || integerInputs.contains(from->second->layer)) continue;
            Policy current = inputs_.contains(from->second->layer) ? Policy{} : policies.of(from->second->layer);
            if (current == policies.of(node.layer) && policies.overrides.empty()) continue;
            for (const auto& [module, within, enters] : crossings(*from->second, &node)) {
                const std::string* const layer = layerAt(within);
                if (layer == nullptr || isAutocast(policies.of(*layer)) || policies.of(*layer) == current) continue;
                current = policies.of(*layer);
                (enters ? ofArguments : ofResults)[module] = current.compute;
            }
        }
    }
}

std::vector<std::string> ModuleCasts::stackOf(const Node& node) const {
    if (node.code) return node.code->stack;
    return inputs_.contains(node.layer) ? std::vector<std::string>{} : std::vector{node.layer + "@0"};
}

const std::string* ModuleCasts::layerAt(const std::string& frame) const {
    const auto found = layers_.find(modulePathOf(frame));
    return found == layers_.end() ? nullptr : &found->second;
}

std::vector<ModuleCasts::Crossing> ModuleCasts::crossings(const Node& from, const Node* to) const {
    const std::vector<std::string> left = stackOf(from),
                                   entered = to == nullptr ? std::vector<std::string>{} : stackOf(*to);
    const size_t shared = std::ranges::mismatch(left, entered).in1 - left.begin();
    std::vector<Crossing> all;
    for (size_t depth = left.size(); depth-- > std::max<size_t>(shared, 1);)
        all.push_back({modulePathOf(left[depth]), left[depth - 1], false});
    for (const std::string& frame : std::span(entered).subspan(shared))
        all.push_back({modulePathOf(frame), frame, true});
    return all;
}

std::vector<Format> ModuleCasts::between(const Node& from, const Node* to) const {
    std::vector<Format> formats;
    if (ofArguments.empty() && ofResults.empty()) return formats;
    for (const auto& [module, within, enters] : crossings(from, to)) {
        const std::map<std::string, Format>& casts = enters ? ofArguments : ofResults;
        if (const auto cast = casts.find(module); cast != casts.end()) formats.push_back(cast->second);
    }
    return formats;
}

}  // namespace mantissa
