#include "engine/io/keras/layer_order.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace mantissa {

KerasOrder kerasOrder(const std::vector<KerasCall>& calls, const std::vector<size_t>& outputs) {
    KerasOrder order;
    std::map<std::string, size_t> layerDepths;
    std::vector<size_t> postOrder;
    std::vector<bool> seen(calls.size());
    // A depth-first search. Each call is popped twice: on entry, and with isDone set after its parents.
    std::vector<std::pair<size_t, bool>> stack;
    for (const size_t output : outputs | std::views::reverse) stack.emplace_back(output, false);
    while (!stack.empty()) {
        const auto [call, isDone] = stack.back();
        stack.pop_back();
        if (isDone) postOrder.push_back(call);
        if (seen[call]) continue;
        seen[call] = true;
        if (layerDepths.emplace(calls[call].layer, 0).second) order.layers.push_back(calls[call].layer);
        stack.emplace_back(call, true);
        for (const size_t parent : calls[call].parents | std::views::reverse) stack.emplace_back(parent, false);
    }

    // A call's depth is its longest path to an output. A shared layer takes the depth of its deepest call.
    std::map<size_t, size_t> depths;
    const auto deepen = [&](size_t call, size_t minDepth) {
        if (depths.emplace(call, 0).second) order.calls.push_back(call);
        return depths[call] = std::max(depths[call], minDepth);
    };
    for (const size_t call : postOrder | std::views::reverse) {
        size_t& depth = layerDepths[calls[call].layer];
        depth = deepen(call, depth);
        for (const size_t parent : calls[call].parents) deepen(parent, depth + 1);
    }
    std::ranges::stable_sort(order.layers, std::greater(),
                             [&](const std::string& layer) { return layerDepths[layer]; });
    std::ranges::stable_sort(order.calls, std::greater(), [&](size_t call) { return depths[call]; });
    return order;
}

}  // namespace mantissa
