#include "engine/diagnostics/advisor/remedies.h"

#include <algorithm>

#include "engine/diagnostics/remedies.h"
#include "engine/support/text.h"

namespace mantissa {

Variant Remedies::applyTo(Variant variant, const LoweredModel& model) const {
    Policies& policies = variant.policies;
    if (dynamicScale) variant.lossScale = {.mode = LossScaleMode::Dynamic};
    if (settledScale) variant.lossScale = {.mode = LossScaleMode::Dynamic, .initial = *settledScale};
    if (masterWeights) {
        policies.global = withMasterWeights(policies.global);
        policies.update = UpdateMode::Nearest;
        for (const Variable& variable : model.variables) {
            if (storesNarrow(policies.of(variable.layer)) || policies.of(variable.layer).infers)
                policies.overrides[variable.layer] = withMasterWeights(model.policies.at(variable.layer));
        }
    }
    for (const std::string& layer : layers) {
        const Policy now = policies.of(layer);
        policies.overrides[layer] = nextWiderPolicy(now.infers                              ? model.policies.at(layer)
                                                    : model.quantizedLayers.contains(layer) ? now
                                                                                            : now.withoutRecipe());
    }
    return variant;
}

std::string Remedies::describe() const {
    std::vector<std::string> parts;
    if (dynamicScale || settledScale) parts.emplace_back(settledScale ? "a lower loss scale" : "dynamic loss scaling");
    if (float32Loss) parts.emplace_back("the loss in float32");
    if (masterWeights) parts.emplace_back("master weights");
    if (!layers.empty()) parts.push_back(describeLayers(distinct(layers), /*mostNamed=*/4) + " widened");
    return parts.empty() ? "the policy as it is" : joined(parts, ", and ");
}

std::vector<std::string> distinct(const std::vector<std::string>& layers) {
    std::vector<std::string> names;
    for (const std::string& layer : layers) {
        if (std::ranges::count(names, layer) == 0) names.push_back(layer);
    }
    return names;
}

std::string describeLayers(const std::vector<std::string>& layers, size_t mostNamed) {
    return layers.size() > mostNamed ? counted(std::ssize(layers), "layer") : shortList(layers);
}

Policy nextWiderPolicy(const Policy& policy) {
    if (policy.recipe && policy.recipe->narrowestElement().bits() < kFloat8E4m3.bits()) {
        const Recipe& narrow = *policy.recipe;
        Recipe fp8 = Recipe::named(Recipe::named(narrow.base).linearOnly ? RecipeName::TeMxfp8 : RecipeName::Mxfp8);
        std::tie(fp8.linearOnly, fp8.attention) = std::pair(narrow.linearOnly, narrow.attention);
        Policy wider = policy;
        wider.recipe = fp8;
        return wider;
    }
    if (policy.recipe) return policy.withoutRecipe();
    for (const Format format : {kBfloat16, kFloat16}) {
        const bool hasFewerBits = std::min(policy.compute.bits(), policy.gradientFormat().bits()) < format.bits();
        if (hasFewerBits && format.holds(policy.compute) && format.holds(policy.gradientFormat()))
            return {kFloat32, format};
    }
    return {};
}

bool canBeWidened(const Policy& policy) {
    return policy != Policy{} && policy.compute != kFloat64;
}

bool isWider(const Policy& policy, const Policy& other, bool hasVariables) {
    const auto exceeds = [](Format format, Format than) { return format != than && format.holds(than); };
    if (exceeds(policy.compute, other.compute)) return true;
    if (other.recipe && (!policy.recipe || policy.displayFormat().bits() > other.displayFormat().bits())) return true;
    return hasVariables &&
           (exceeds(policy.variable, other.variable) || exceeds(policy.slotFormat(), other.slotFormat()) ||
            exceeds(policy.gradientFormat(), other.gradientFormat()));
}

bool hasNarrowVariables(const LoweredModel& model) {
    return std::ranges::any_of(model.variables, [&](const Variable& variable) {
        return variable.type.isReal() && storesNarrow(model.policies.at(variable.layer));
    });
}

}  // namespace mantissa
