#pragma once

#include <span>
#include <string>
#include <string_view>

#include "engine/numerics/quantization.h"

namespace mantissa {

enum class RecipeName : uint8_t {
    Tf32,
    Float8,
    Mxfp8,
    Mxfp6,
    Mxfp4,
    Nvfp4,
    TorchaoTensorwise,
    TorchaoRowwise,
    TorchaoRowwiseWithGwHp,
    TeDelayed,
    TeCurrent,
    TeBlockwise,
    TeMxfp8,
    TeNvfp4,
};

/// The library that trains with a recipe in PyTorch.
enum class RecipeLibrary : uint8_t { None, Torchao, TransformerEngine };

/// How the operands of a layer's matmuls and convolutions are quantized. Their sums stay in float32.
struct Recipe {
    static constexpr int kMaxHistoryLength = 1 << 16;

    /// The named recipe that this one is, or was edited from.
    RecipeName base = RecipeName::Float8;
    /// Whether it applies only to what the libraries convert: linear layers whose sizes are multiples of
    /// featureMultiple().
    bool linearOnly = false;
    /// Whether it also applies to the two products inside attention.
    bool attention = false;
    /// The number of steps over which a delayed amax is the largest.
    int historyLength = 1024;
    std::array<Quantization, kOperandRoles.size()> operands{};

    static const Recipe& named(RecipeName name);

    Quantization& operator[](OperandRole role) { return operands.at(static_cast<size_t>(role)); }
    const Quantization& operator[](OperandRole role) const { return operands.at(static_cast<size_t>(role)); }

    /// Returns a name such as "mxfp8" or "mxfp8+scale-rounding:ocp".
    std::string name() const;
    std::string_view baseName() const;
    RecipeLibrary library() const;
    bool isEdited() const { return *this != named(base); }
    bool isScaled() const;
    /// Returns the element format with the fewest bits, or of those the first.
    Format narrowestElement() const;
    int64_t featureMultiple() const;
    /// Whether weights are quantized as they are stored, and not after their cast to the compute format. That is so in
    /// the recipes that are named after a library.
    bool readsMasterWeights() const { return named(base).linearOnly; }

    auto operator<=>(const Recipe&) const = default;
};

struct NamedRecipe {
    std::string_view name;
    RecipeLibrary library;
    std::string_view summary;
    Recipe recipe;
};

/// In the order of RecipeName.
std::span<const NamedRecipe> namedRecipes();
/// Returns null if there is no recipe of that name.
const Recipe* findRecipe(std::string_view name);
/// Returns the named recipes that have scales, which is all but tf32.
std::span<const Recipe> scaledRecipes();

}  // namespace mantissa
