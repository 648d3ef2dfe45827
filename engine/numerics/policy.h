#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/numerics/framework.h"
#include "engine/numerics/recipe_options.h"
#include "engine/numerics/rounding.h"
#include "engine/support/enum_names.h"

namespace mantissa {

/// One layer's dtype policy, as in Keras: the formats that it stores and computes in, and how it rounds.
struct Policy {
    Format variable = kFloat32;
    Format compute = kFloat32;
    std::optional<Recipe> recipe{};
    std::optional<Format> gradient{};  // Set only if it differs from the compute format.
    std::optional<Format> slots{};     // The optimizer slots' format. Set only if it differs from the variable format.
    RoundingRule rounding{};
    /// Whether the layer takes both its formats from its first input.
    bool infers = false;

    /// Reads a name such as "mixed_bfloat16" or "mixed_e4m3+gradients:e5m2+saturate". Throws InputError.
    static Policy parse(std::string_view name);
    std::string name() const;

    Format gradientFormat() const { return gradient.value_or(compute); }
    Format slotFormat() const { return slots.value_or(variable); }
    /// The rounding that applies when a value is stored in a variable or a slot.
    RoundingRule storageRounding() const { return {RoundingMode::Nearest, rounding.saturates, rounding.flushes}; }
    /// The format that gives the policy its colour in plots: that of its quantized operands, or else its compute
    /// format.
    Format displayFormat() const {
        const Format element = recipe ? recipe->narrowestElement() : kFloat32;
        return element == kFloat32 ? compute : element;
    }
    /// Whether its recipe is the one of that name, unedited.
    bool hasRecipe(RecipeName name) const { return recipe == Recipe::named(name); }
    bool hasScaledRecipe() const { return recipe && recipe->isScaled(); }
    /// Returns the policy that its recipe is built on.
    Policy withoutRecipe() const {
        Policy plain = *this;
        plain.recipe.reset();
        return plain;
    }

    auto operator<=>(const Policy&) const = default;
};

inline constexpr Policy kMixedBfloat16{kFloat32, kBfloat16};
inline constexpr Policy kMixedFloat16{kFloat32, kFloat16};

/// Returns the policy that a recipe's name stands for: the recipe on mixed_bfloat16, or for tf32 on float32.
Policy policyWith(const Recipe& recipe);

/// Reads a recipe's name with any options, or the name of a policy that has one. Throws InputError.
Recipe parseRecipe(std::string_view name);

/// Returns the policies that menus offer, in groups: mixed, general recipes, the libraries' recipes, pure, and _infer.
const std::vector<std::vector<Policy>>& commonPolicies();

/// Policies by layer name.
using LayerPolicies = std::map<std::string, Policy>;

/// Whether any layer computes values or gradients in a format with less range than float32.
bool hasNarrowRange(const LayerPolicies& policies);

/// How an update is added to a variable that is narrower than float32.
enum class UpdateMode { Nearest, Stochastic, Kahan };

inline constexpr Names<UpdateMode, 3> kUpdateModes{
    "update",
    {{{UpdateMode::Nearest, "nearest"}, {UpdateMode::Stochastic, "stochastic"}, {UpdateMode::Kahan, "kahan"}}}};

/// What lists and legends show of a model's Policies.
struct PolicySummary {
    Policy global{};
    int64_t overrides = 0;  // The number of layers that have a policy of their own.
    UpdateMode update = UpdateMode::Nearest;
    Framework framework = Framework::Ideal;

    /// Returns a phrase such as "bfloat16 with 2 overrides and kahan updates".
    std::string describe() const;
    bool isPlainFloat32() const { return *this == PolicySummary{.framework = framework}; }

    bool operator==(const PolicySummary&) const = default;
};

/// A policy for every layer of a model, and the framework that gives the policies their meaning.
struct Policies {
    Policy global;
    LayerPolicies overrides{};
    UpdateMode update = UpdateMode::Nearest;
    Framework framework = Framework::Ideal;

    Policy of(const std::string& layer) const {
        const auto found = overrides.find(layer);
        return found == overrides.end() ? global : found->second;
    }

    /// Sets a layer's policy, or the global one if `layer` is empty. With no policy, the layer follows the global one.
    void set(const std::string& layer, const std::optional<Policy>& policy);

    PolicySummary summary() const { return {global, std::ssize(overrides), update, framework}; }
    std::string describe() const { return summary().describe(); }

    auto operator<=>(const Policies&) const = default;
};

bool hasRecipe(const Policies& policies);

}  // namespace mantissa
