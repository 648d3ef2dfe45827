#include "engine/project/editing/module_blocks.h"

#include <algorithm>
#include <set>

#include "engine/support/text.h"

namespace mantissa {
namespace {

class ModuleBlockFinder {
public:
    explicit ModuleBlockFinder(const Graph& graph) : graph_(graph), consumers_(graph.consumers()) {
        for (const Layer& layer : graph.layers) classes_[layer.name] = displayClassOf(layer);
    }

    std::vector<Block> run() && {
        std::vector<size_t> nodes = graph_.topologicalOrder();
        std::erase_if(nodes, [&](size_t node) { return !graph_.nodes[node].code; });
        addCallsAt(1, nodes, "");
        return std::move(blocks_);
    }

private:
    using Groups = std::map<std::string, std::vector<size_t>>;

    const std::vector<std::string>& stackOf(size_t node) const { return graph_.nodes[node].code->stack; }
    std::string classOf(const std::string& frame) const {
        const auto found = classes_.find(modulePathOf(frame));
        return found == classes_.end() ? "" : found->second;
    }

    /// Whether nothing outside the nodes lies on a path between two of them, so that they can be one box.
    bool canFold(const std::vector<size_t>& nodes) const {
        const std::set<size_t> inside(nodes.begin(), nodes.end());
        std::set<size_t> outside;
        for (std::vector<size_t> stack = nodes; !stack.empty();) {
            const size_t from = stack.back();
            stack.pop_back();
            for (const size_t to : consumers_[from]) {
                if (inside.contains(to) && !inside.contains(from)) return false;
                if (!inside.contains(to) && outside.insert(to).second) stack.push_back(to);
            }
        }
        return true;
    }

    /// Adds a block for each list whose items, such as "layers.0" and "layers.1", the caller calls itself.
    void addLists(const Groups& calls, size_t depth, const std::vector<size_t>& nodes, const std::string& caller) {
        constexpr size_t kMinItems = 3;
        const auto listOf = [](const std::string& frame) {
            const std::string path = modulePathOf(frame);
            const size_t dot = path.find_last_not_of("0123456789");
            return dot != std::string::npos && path[dot] == '.' ? path.substr(0, dot) : "";
        };
        std::map<std::string, std::vector<std::string>> items;
        for (const auto& call : calls) items[listOf(call.first)].push_back(classOf(call.first));
        for (const auto& [list, classes] : items) {
            if (list.empty() || classes.size() < kMinItems) continue;
            std::vector<size_t> inside;
            for (const size_t node : nodes) {
                if (depth < stackOf(node).size() && listOf(stackOf(node)[depth]) == list) inside.push_back(node);
            }
            if (inside.size() == nodes.size() || !canFold(inside)) continue;
            const bool areAlike =
                !classes.front().empty() && std::ranges::count(classes, classes.front()) == std::ssize(classes);
            blocks_.push_back({fmt::format("{}/list {}", caller, list), shortModuleName(list), inside,
                               areAlike ? fmt::format("{} × {}", classes.size(), classes.front())
                                        : counted(std::ssize(classes), "module")});
        }
    }

    /// `nodes` are those of one call, whose submodules are at `depth` in their stacks.
    void addCallsAt(size_t depth, const std::vector<size_t>& nodes, const std::string& caller) {
        Groups calls;
        for (const size_t node : nodes) {
            if (depth < stackOf(node).size()) calls[stackOf(node)[depth]].push_back(node);
        }
        addLists(calls, depth, nodes, caller);
        for (const auto& [frame, inside] : calls) {
            if (inside.size() == 1) continue;
            const std::string name = fmt::format("{}/{}", caller, frame);
            if (inside.size() < nodes.size() && canFold(inside))
                blocks_.push_back({name, shortModuleName(modulePathOf(frame)), inside, classOf(frame),
                                   4 * inside.size() > graph_.nodes.size()});
            addCallsAt(depth + 1, inside, name);
        }
    }

    const Graph& graph_;
    std::vector<std::vector<size_t>> consumers_;
    std::map<std::string, std::string> classes_;  // By layer.
    std::vector<Block> blocks_;
};

}  // namespace

std::vector<Block> findModuleBlocks(const Graph& graph) {
    return ModuleBlockFinder(graph).run();
}

std::string shortModuleName(const std::string& path) {
    return path.substr(path.rfind('.', path.find_last_not_of(".0123456789")) + 1);
}

std::vector<std::string> mainOperationsOf(const ModuleCode& code) {
    static const std::set<std::string> minor{"alias", "view", "permute", "slice", "expand", "to", "detach"};
    std::vector<std::string> names;
    for (const ModuleOperation& operation : code.operations) {
        if (std::ranges::count(names, operation.name) == 0) names.push_back(operation.name);
    }
    const auto isMinor = [](const std::string& name) { return minor.contains(name); };
    if (!std::ranges::all_of(names, isMinor)) std::erase_if(names, isMinor);
    return names;
}

}  // namespace mantissa
