#include "engine/io/keras/export/layer_names.h"

#include <algorithm>

#include "engine/io/keras/export/functional_config.h"

namespace mantissa {

std::string withoutSlashes(std::string name) {
    std::ranges::replace(name, '/', '_');
    return name;
}

std::map<std::string, std::string> exportedNames(const Graph& graph) {
    const auto lastPart = [](const std::string& name) { return name.substr(name.rfind('/') + 1); };
    std::map<std::string, int> counts;
    for (const Layer& layer : graph.layers) ++counts[lastPart(layer.name)];
    FunctionalConfig taken;
    std::map<std::string, std::string> names;
    // The layers without a slash go first, so that they keep their names.
    for (const bool isNested : {false, true}) {
        for (const Layer& layer : graph.layers) {
            const std::string last = lastPart(layer.name);
            if (isNested == (last != layer.name))
                names[layer.name] =
                    taken.reserveName(counts[last] == 1 && !last.empty() ? last : withoutSlashes(layer.name));
        }
    }
    return names;
}

}  // namespace mantissa
