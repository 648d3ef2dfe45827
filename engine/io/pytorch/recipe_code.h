#pragma once

// Recipes as configurations of torchao and Transformer Engine.

#include "engine/model/lowering.h"

namespace mantissa {

/// Linear layers that a library converts to one recipe.
struct LibraryConversion {
    RecipeLibrary library;
    /// The class that configures it, such as "Float8LinearConfig" or "DelayedScaling", with its arguments.
    std::string className;
    Config arguments;
    Format compute = kBfloat16;
    bool isGlobal = false;               // Whether it is the model's own recipe.
    std::vector<std::string> modules{};  // By path.
};

struct LibraryConversions {
    std::vector<LibraryConversion> conversions{};
    /// The paths of the linear layers that the model's own recipe must leave out.
    std::vector<std::string> leftOut{};
    /// The layers that were judged under a recipe, and of which the library converts nothing or only a part.
    std::vector<std::string> unconverted{};
};

/// Whether torchao or Transformer Engine can be configured to be this recipe.
bool hasLibraryEquivalent(const Recipe& recipe);
/// Throws InputError.
LibraryConversions libraryConversionsOf(const Graph& graph, const Policies& policies);

/// Returns Python that defines apply_recipes(), or nothing without a conversion. It needs set_policy().
std::string libraryConversionCode(const LibraryConversions& all);
/// Returns the same as JSON, for `mantissa.apply`.
Value libraryConversionSettings(const LibraryConversions& all);

}  // namespace mantissa
