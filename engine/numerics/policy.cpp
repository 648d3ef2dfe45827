#include "engine/numerics/policy.h"

#include <algorithm>
#include <set>

namespace mantissa {
namespace {

constexpr std::string_view kInfer = "_infer", kMixed = "mixed_", kFrom = "_from_";

Policy parsePlain(std::string_view name) {
    const bool mixed = name.starts_with(kMixed);
    const std::string_view format = name.substr(mixed ? kMixed.size() : 0);
    try {
        const Format compute = Format::parse(format);
        if (!mixed || compute != kFloat64) return {mixed ? kFloat32 : compute, compute};
    } catch (const InputError&) {
        const bool countsBits = format.starts_with('e') && format.find_first_not_of("em0123456789") == format.npos;
        if (countsBits) throw;
    }
    std::vector<std::string> names;
    for (const std::vector<Policy>& group : commonPolicies()) {
        for (const Policy& policy : group) names.push_back(policy.name());
    }
    refuse("unknown policy '{}'. Use one of: {}, or any mixed_eXmY or eXmY, such as e6m3.", name, joined(names));
}

Policy parseBase(std::string_view name) {
    if (name == kInfer) return {.infers = true};
    const size_t from = name.find(kFrom);
    const Recipe* const recipe = findRecipe(name.substr(0, from));
    if (recipe == nullptr && from == name.npos) return parsePlain(name);
    if (recipe == nullptr) {
        std::vector<std::string_view> names;
        for (const NamedRecipe& named : namedRecipes()) names.push_back(named.name);
        refuse("unknown recipe '{}'. Use one of: {}.", name.substr(0, from), joined(names));
    }
    if (from == name.npos && recipe->base == RecipeName::Float8) {
        refuse(
            "the policy 'float8' could mean several. Use float8_from_mixed_bfloat16 for scaled operands, or "
            "mixed_float8_e4m3fn or mixed_float8_e5m2 to compute in one.");
    }
    Policy policy = from == name.npos ? policyWith(*recipe) : parsePlain(name.substr(from + kFrom.size()));
    policy.recipe = *recipe;
    return policy;
}

void applyOption(std::string_view option, Policy& policy) {
    const size_t colon = std::min(option.find(':'), option.size());
    const std::string_view key = option.substr(0, colon + 1), value = option.substr(key.size());
    if (key == "variables:") {
        policy.variable = Format::parse(value);
    } else if (key == "gradients:") {
        policy.gradient = Format::parse(value);
    } else if (key == "slots:") {
        policy.slots = Format::parse(value);
    } else if (key == "rounding:") {
        policy.rounding.mode = kRoundingModes.parse(value);
    } else if (key == "saturate") {
        policy.rounding.saturates = true;
    } else if (key == "flush") {
        policy.rounding.flushes = true;
    } else if (isRecipeOption(option)) {
        if (!policy.recipe) refuse("+{} edits a recipe, such as mxfp8, but {} has none.", option, policy.name());
        applyRecipeOption(option, *policy.recipe);
    } else {
        refuse(
            "unknown policy option '+{}'. Use +variables:FORMAT, +gradients:FORMAT, +slots:FORMAT, +rounding:MODE, "
            "+saturate or +flush, or for a recipe +element:FORMAT, +block:SIZE and the others in "
            "docs/reference/recipes.md.",
            option);
    }
}

}  // namespace

Policy policyWith(const Recipe& recipe) {
    return {kFloat32, recipe.base == RecipeName::Tf32 ? kFloat32 : kBfloat16, recipe};
}

const std::vector<std::vector<Policy>>& commonPolicies() {
    const auto recipes = [](bool ofLibraries) {
        std::vector<Policy> policies;
        for (const NamedRecipe& named : namedRecipes()) {
            if (named.recipe.linearOnly == ofLibraries) policies.push_back(policyWith(named.recipe));
        }
        return policies;
    };
    static const std::vector<std::vector<Policy>> groups{
        {{}, kMixedBfloat16, kMixedFloat16, {kFloat32, kFloat8E4m3}, {kFloat32, kFloat8E5m2}},
        recipes(false),
        recipes(true),
        {{kFloat64, kFloat64},
         {kBfloat16, kBfloat16},
         {kFloat16, kFloat16},
         {kFloat8E4m3, kFloat8E4m3},
         {kFloat8E5m2, kFloat8E5m2}},
        {{.infers = true}}};
    return groups;
}

Policy Policy::parse(std::string_view name) {
    size_t end = name.find('+');
    Policy policy = parseBase(name.substr(0, end));
    if (policy.infers && end != name.npos) refuse("the policy _infer takes no options.");
    for (std::set<std::string_view> given; end != name.npos;) {
        const size_t start = end + 1;
        end = name.find('+', start);
        const std::string_view option = name.substr(start, end - start), key = option.substr(0, option.find(':'));
        applyOption(option, policy);
        if (!given.insert(key).second) refuse("the policy '{}' has +{} twice. Keep one.", name, key);
    }
    if (policy.recipe) requireConsistent(*policy.recipe);
    if (policy.gradient == policy.compute) policy.gradient.reset();
    if (policy.slots == policy.variable) policy.slots.reset();
    if (policy.compute == kFloat64 && (policy.recipe || policy.gradient || policy.rounding != RoundingRule{})) {
        refuse("the policy '{}' computes in float64, which takes only +variables and +slots.", name);
    }
    if (policy.gradient == kFloat64) refuse("the policy '{}' has float64 gradients. Compute in float64.", name);
    return policy;
}

Recipe parseRecipe(std::string_view name) {
    const std::string_view base = name.substr(0, name.find('+'));
    const std::string policy = base.find(kFrom) != base.npos
                                   ? std::string(name)
                                   : fmt::format("{}{}float32{}", base, kFrom, name.substr(base.size()));
    return Policy::parse(policy).recipe.value_or(Recipe{});
}

std::string Policy::name() const {
    if (infers) return std::string(kInfer);
    const bool mixed = variable == kFloat32 && !compute.holds(kFloat32);
    std::string name = fmt::format("{}{}", mixed ? kMixed : "", compute.name());
    if (recipe) {
        const bool isDefaultBase =
            recipe->base != RecipeName::Float8 && name == policyWith(*recipe).withoutRecipe().name();
        name = fmt::format("{}{}{}", recipe->baseName(), isDefaultBase ? "" : std::string(kFrom) + name,
                           recipeOptionsOf(*recipe));
    }
    if (!mixed && variable != compute) name += "+variables:" + variable.name();
    if (gradient) name += "+gradients:" + gradient->name();
    if (slots) name += "+slots:" + slots->name();
    if (rounding.mode != RoundingMode::Nearest) name += "+rounding:" + kRoundingModes.of(rounding.mode);
    return name + (rounding.saturates ? "+saturate" : "") + (rounding.flushes ? "+flush" : "");
}

bool hasNarrowRange(const LayerPolicies& policies) {
    return std::ranges::any_of(policies, [](const auto& entry) {
        return std::min(entry.second.compute.exponentBits, entry.second.gradientFormat().exponentBits) <
               kFloat32.exponentBits;
    });
}

bool hasRecipe(const Policies& policies) {
    return policies.global.recipe ||
           std::ranges::any_of(policies.overrides, [](const auto& entry) { return entry.second.recipe.has_value(); });
}

void Policies::set(const std::string& layer, const std::optional<Policy>& policy) {
    if (layer.empty()) {
        global = policy.value_or(global);
    } else if (policy) {
        overrides[layer] = *policy;
    } else {
        overrides.erase(layer);
    }
}

std::string PolicySummary::describe() const {
    std::vector<std::string> extras;
    if (overrides > 0) extras.push_back(counted(overrides, "override"));
    if (update != UpdateMode::Nearest) extras.push_back(kUpdateModes.of(update) + " updates");
    return global.name() + (extras.empty() ? "" : " with " + joined(extras, " and "));
}

}  // namespace mantissa
