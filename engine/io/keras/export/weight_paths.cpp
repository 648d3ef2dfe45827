#include "engine/io/keras/export/weight_paths.h"

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/export/layer_names.h"
#include "engine/model/catalogue.h"
#include "engine/model/layers/category_encoding.h"
#include "engine/model/layers/lora.h"
#include "engine/model/scaling_state.h"
#include "engine/support/error.h"

namespace mantissa {

WeightPaths weightPaths(const Graph& graph, const LoweredModel& model, const std::map<std::string, std::string>& names,
                        const std::vector<std::pair<std::string, std::string>>& kerasLayers) {
    std::map<std::string, std::vector<const Variable*>> byLayer;
    for (const Variable* variable : variablesAndScalingState(model))
        byLayer[names.at(variable->layer)].push_back(variable);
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
            paths.emplace_back(variable, isLoraFactor(variable->name)
                                             ? ""
                                             : fmt::format("{}/vars/{}", group, variableCounts[group]++));
        }
    }
    return paths;
}

std::map<std::string, Array> idfWeightDatasets(const Graph& graph, const std::map<std::string, std::string>& names,
                                               const std::vector<std::pair<std::string, std::string>>& kerasLayers) {
    std::map<std::string, std::string> groups;
    for (const auto& [name, className] : kerasLayers) {
        if (className == kIntegerLookupClass) groups.emplace(name, numberedName(snakeCase(className), groups.size()));
    }
    std::map<std::string, Array> datasets;
    for (const Layer& layer : graph.layers) {
        const auto group = groups.find(names.at(layer.name));
        if (group == groups.end()) continue;
        const Settings settings(layerSpec(layer.className).fields, layer.config, false);
        if (settings.choice("output_mode") != "tf_idf") continue;
        const std::vector<double> weights = idfWeightOfEachOutput(settings);
        datasets[fmt::format("/layers/{}/vars/idf_weights", group->second)] = {
            {std::ssize(weights)}, std::vector<float>(weights.begin(), weights.end())};
    }
    return datasets;
}

}  // namespace mantissa
