#include "engine/io/keras/export/float8_policy.h"

#include <algorithm>

#include "engine/io/json.h"
#include "engine/io/keras/export/functional_config.h"
#include "engine/io/keras/export/layer_config.h"
#include "engine/io/keras/export/layer_names.h"
#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/scaling_state.h"

namespace mantissa {

LoweredModel lowerWithKerasFloat8(const Graph& graph, const Policies& policies, ConversionNotes& notes) {
    LoweredModel model = lowerChecked(graph, policies);
    const auto isFloat8 = [](const auto& entry) { return entry.second.hasRecipe(RecipeName::Float8); };
    if (!rulesOf(policies.framework).casts.delayedFloat8Layers.empty() ||
        std::ranges::none_of(model.policies, isFloat8))
        return model;

    Policies inKeras = policies;
    inKeras.framework = Framework::Keras;
    LoweredModel delayed = lowerChecked(graph, inKeras);
    for (auto& [layer, policy] : model.policies) policy.recipe = delayed.policies.at(layer).recipe;
    model.scalingState = std::move(delayed.scalingState);
    notes
        ["Keras has float8 only in Dense, EinsumDense and attention's projections, and scales it by earlier steps. Try "
         "that with the framework keras."];
    return model;
}

Policy nearestKerasPolicy(const Policy& policy) {
    Policy nearest = nearestCommonPolicy(policy);
    if (policy.hasRecipe(RecipeName::Float8)) nearest.recipe = policy.recipe;
    return nearest;
}

Value float8Dtype(const Policy& policy, const Settings& settings, bool isAttention) {
    constexpr const char* kModule = "keras.dtype_policies";
    const std::string source = nearestCommonPolicy(policy).name();
    Value float8 = kerasObject(
        kModule,
        {"QuantizedFloat8DTypePolicy",
         {{"mode", "float8"}, {"source_name", source}, {kAmaxHistoryLength, settings.integer(kAmaxHistoryLength)}}});
    if (!isAttention) return float8;
    const Config projections{{".*/(query|key|value|gate|attention_output)", float8}};
    return kerasObject(kModule, {"DTypePolicyMap", {{"default_policy", source}, {"policy_map", projections}}});
}

std::string float8Code(const Graph& graph, const LoweredModel& model, ConversionNotes& notes) {
    const std::map<std::string, std::string> names = exportedNames(graph);
    std::string listed;
    for (const Layer& layer : graph.layers) {
        const auto policy = model.policies.find(layer.name);
        if (policy == model.policies.end() || !policy->second.hasRecipe(RecipeName::Float8)) continue;
        listed += "    " + writeJson(names.at(layer.name));
        listed.insert(listed.size() - 1, ",");
        const auto length = layer.config.find(kAmaxHistoryLength);
        if (length != layer.config.end() && length->second != Value(kDefaultAmaxHistoryLength))
            notes["model.quantize() has no amax_history_length, and keeps 1024 steps."].push_back(layer.name);
    }
    if (listed.empty()) return "";
    return "float8_layers = {\n" + listed + R"(}


def quantize_model(model):  # Once it is built, and before compile_model.
    model.quantize("float8", filters=lambda layer: bool(float8_layers & set((layer.path or "").split("/")[-2:])))
)";
}

}  // namespace mantissa
