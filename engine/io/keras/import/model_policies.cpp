#include "engine/io/keras/import/model_policies.h"

#include "engine/io/keras/input_scaling.h"

namespace mantissa {

Policies choosePolicies(const KerasModel& model) {
    std::map<Policy, int> counts;
    std::vector<std::pair<std::string, Policy>> layerPolicies;
    Policies policies{.global = {}, .framework = Framework::Keras};
    for (const Layer& layer : model.graph.layers) {
        if (!model.policies.contains(layer.name)) continue;
        // These keep their policies if the global one changes. A scaling layer reads raw numbers, and Keras's global
        // policy has no effect on an operation.
        if (isScalingLayer(layer) || model.operations.contains(layer.name)) {
            policies.overrides[layer.name] = model.policies.at(layer.name);
            continue;
        }
        layerPolicies.emplace_back(layer.name, model.policies.at(layer.name));
        ++counts[layerPolicies.back().second];
    }
    for (int maxCount = 0; const auto& [layer, policy] : layerPolicies) {
        if (counts[policy] <= maxCount) continue;
        policies.global = policy;
        maxCount = counts[policy];
    }
    for (const auto& [layer, policy] : layerPolicies) {
        if (policy != policies.global) policies.overrides[layer] = policy;
    }
    return policies;
}

}  // namespace mantissa
