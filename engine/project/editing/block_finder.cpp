#include "engine/project/editing/block_finder.h"

#include <algorithm>
#include <span>
#include <utility>

#include "engine/model/catalogue.h"
#include "engine/model/modules.h"
#include "engine/project/editing/module_blocks.h"

namespace mantissa {
namespace {

constexpr size_t kMaxPatternLength = 48, kMinRepeatedNodes = 6, kMinNodesWithOneStem = 3, kMaxScopeDepth = 8;

/// Returns the name scope with its slash: "base/" for "base/conv1".
std::string scopeOf(const std::string& name) {
    return name.substr(0, name.rfind('/') + 1);
}

/// Returns the name up to the first underscore after a digit, as in "block2a" and "conv3". The result is empty if the
/// name has no such underscore, or only a number follows it.
std::string stemOf(const std::string& name) {
    const size_t start = scopeOf(name).size(), end = name.find('_', name.find_first_of("0123456789", start));
    if (end == std::string::npos || name.find_first_not_of("0123456789", end + 1) == std::string::npos) return {};
    return name.substr(0, end);
}

class BlockFinder {
public:
    explicit BlockFinder(const Graph& graph) : graph_(graph) {
        std::map<std::string_view, const Layer*> layers;
        for (const Layer& layer : graph.layers) layers.emplace(layer.name, &layer);
        std::map<std::string_view, size_t> positions;
        std::map<std::pair<std::string, std::vector<size_t>>, size_t> kinds;
        for (const size_t index : graph.topologicalOrder()) {
            const Node& node = graph.nodes[index];
            const std::string& className = layers.at(node.layer)->className;
            if (className == kInputClass || node.ports.empty()) continue;
            std::vector<size_t> distances;
            for (const Source& source : node.sources())
                distances.push_back(positions.contains(source.node) ? order_.size() - positions[source.node] : 1);
            positions[node.name] = order_.size();
            order_.push_back(index);
            kinds_.push_back(kinds.try_emplace({className, distances}, kinds.size()).first->second);
            classes_.push_back(className);
        }
    }

    std::vector<Block> run() && {
        findNestedModels();
        size_t firstUngrouped = 0;
        for (size_t start = 0, end = 0; start < order_.size(); start = end) {
            const std::string stem = stemOf(layerAt(start));
            while (end < order_.size() && stemOf(layerAt(end)) == stem &&
                   scopeOf(layerAt(end)) == scopeOf(layerAt(start)))
                ++end;
            const bool named = !stem.empty() && end - start >= kMinNodesWithOneStem;
            if (named || scopeOf(layerAt(start)) != scopeOf(layerAt(firstUngrouped)))
                findRepeats(std::exchange(firstUngrouped, named ? end : start), start);
            if (named) add(stem.substr(scopeOf(stem).size()), start, end);
            if (firstUngrouped == order_.size()) break;
        }
        findRepeats(firstUngrouped, order_.size());
        return std::move(blocks_);
    }

private:
    const std::string& layerAt(size_t position) const { return graph_.nodes[order_[position]].layer; }

    void add(const std::string& title, size_t start, size_t end) {
        blocks_.push_back({"from " + graph_.nodes[order_[start]].name,
                           title,
                           {order_.begin() + static_cast<int64_t>(start), order_.begin() + static_cast<int64_t>(end)}});
    }

    void findNestedModels() {
        std::map<std::string, std::vector<size_t>> nodesByScope;
        for (const size_t node : order_) {
            const std::string& name = graph_.nodes[node].layer;
            size_t slash = name.find('/');
            for (size_t depth = 0; slash != std::string::npos && depth < kMaxScopeDepth;
                 ++depth, slash = name.find('/', slash + 1))
                nodesByScope[name.substr(0, slash)].push_back(node);
        }
        for (auto& [path, nodes] : nodesByScope) {
            if (nodes.size() > 1)
                blocks_.push_back(
                    {enclosingBlockName(path + '/'), path.substr(scopeOf(path).size()), std::move(nodes)});
        }
    }

    /// Greedily finds runs in [start, end) that repeat one pattern of node kinds, taking the longest at each position.
    void findRepeats(size_t start, size_t end) {
        while (start < end) {
            size_t bestLength = 1, bestRepeats = 1;
            for (size_t length = 1; length <= kMaxPatternLength && start + 2 * length <= end; ++length) {
                size_t same = start + length;
                while (same < end && kinds_[same] == kinds_[same - length]) ++same;
                const size_t repeats = (same - start) / length;
                if (repeats > 1 && repeats * length > bestRepeats * bestLength)
                    std::tie(bestLength, bestRepeats) = std::pair(length, repeats);
            }
            const size_t count = bestLength * bestRepeats;
            if (count >= kMinRepeatedNodes) {
                const std::string pattern = bestLength <= 2
                                                ? joined(std::span(classes_).subspan(start, bestLength))
                                                : classes_[start] + " … " + classes_[start + bestLength - 1];
                add(fmt::format("{} × {}", bestRepeats, pattern), start, start + count);
            }
            start += count >= kMinRepeatedNodes ? count : 1;
        }
    }

    const Graph& graph_;
    std::vector<size_t> order_;
    // Both are indexed like order_. Nodes of one kind have one class, and take their inputs from equally far back.
    std::vector<size_t> kinds_;
    std::vector<std::string> classes_;
    std::vector<Block> blocks_;
};

}  // namespace

std::vector<std::string> pathsAbove(const std::string& layer) {
    std::vector<std::string> paths;
    for (size_t end = layer.find_first_of("/.", 1); end < layer.size() - 1 && paths.size() < kMaxScopeDepth;
         end = layer.find_first_of("/.", end + 1))
        paths.push_back(layer.substr(0, end));
    const std::string stem = stemOf(layer);
    if (stem.size() > (paths.empty() ? 0 : paths.back().size())) paths.push_back(stem);
    return paths;
}

std::string enclosingBlockName(const std::string& layer) {
    return "in " + layer.substr(0, layer.rfind('/'));
}

std::vector<Block> findBlocks(const Graph& graph) {
    return hasModules(graph) ? findModuleBlocks(graph) : BlockFinder(graph).run();
}

}  // namespace mantissa
