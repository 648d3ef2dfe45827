#include "engine/io/keras/layer_order.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace mantissa {

KerasOrder kerasOrder(const std::vector<KerasCall>& calls, const std::vector<size_t>& outputs) {
    KerasOrder order;
    std::map<std::string, size_t> layerDepths;
    std::vector<size_t> finished;
    std::vector<bool> seen(calls.size());
    std::vector<std::pair<size_t, bool>> open;  // A depth-first walk, which passes each call on the way back too.
    for (const size_t output : outputs | std::views::reverse) open.emplace_back(output, false);
    while (!open.empty()) {
        const auto [call, isDone] = open.back();
        open.pop_back();
        if (isDone) finished.push_back(call);
        if (seen[call]) continue;
        seen[call] = true;
        if (layerDepths.emplace(calls[call].layer, 0).second) order.layers.push_back(calls[call].layer);
        open.emplace_back(call, true);
        for (const size_t parent : calls[call].parents | std::views::reverse) open.emplace_back(parent, false);
    }

    std::map<size_t, size_t> depths;
    const auto deepen = [&](size_t call, size_t least) {
        if (depths.emplace(call, 0).second) order.calls.push_back(call);
        return depths[call] = std::max(depths[call], least);
    };
    for (const size_t call : finished | std::views::reverse) {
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
