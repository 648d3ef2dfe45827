#include "engine/io/keras/export/weight_paths.h"

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/export/layer_names.h"
#include "engine/support/error.h"

namespace mantissa {

WeightPaths weightPaths(const Graph& graph, const LoweredModel& model, const std::map<std::string, std::string>& names,
                        const std::vector<std::pair<std::string, std::string>>& kerasLayers) {
    std::map<std::string, std::vector<const Variable*>> byLayer;
    for (const Variable& variable : model.variables) byLayer[names.at(variable.layer)].push_back(&variable);
    std::map<std::string, size_t> layerCounts, variableCounts;
    WeightPaths paths;
    for (const auto& [name, className] : kerasLayers) {
        const size_t earlier = layerCounts[className]++;
        for (const Variable* variable : byLayer[name]) {
            std::string group = "/layers/" + numberedName(snakeCase(className), earlier);
            for (ClassConfig layer{className, graph.findLayer(variable->layer)->config};
                 layer.className == "TimeDistributed"; layer = ClassConfig::from(layer.config["layer"]))
                group += "/layer";
            group += variable->sublayerPath;
            paths.emplace_back(variable, fmt::format("{}/vars/{}", group, variableCounts[group]++));
        }
    }
    return paths;
}

}  // namespace mantissa
