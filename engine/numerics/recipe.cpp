#include "engine/numerics/recipe.h"

#include <algorithm>
#include <vector>

#include "engine/numerics/recipe_options.h"

namespace mantissa {
namespace {

using Granularity = Quantization::Granularity;
using ScaleFormat = Quantization::ScaleFormat;
using ScaleRounding = Quantization::ScaleRounding;

Recipe uniformRecipe(RecipeName base, const Quantization& quantization) {
    Recipe recipe{base};
    recipe.operands.fill(quantization);
    return recipe;
}

/// FP8 with one scale for each tensor, and the wider range of e5m2 for gradients.
Recipe tensorwiseRecipe(RecipeName base, bool isDelayed = false) {
    Recipe recipe =
        uniformRecipe(base, {.element = kFloat8E4m3, .granularity = Granularity::Tensor, .isDelayed = isDelayed});
    recipe[OperandRole::DgradGradient].element = recipe[OperandRole::WgradGradient].element = kFloat8E5m2;
    return recipe;
}

Recipe rowwiseRecipe(RecipeName base) {
    return uniformRecipe(base, {kFloat8E4m3, Granularity::Row, ScaleFormat::E8m0});
}

Recipe rowwiseRecipeWithWideWgrad() {
    Recipe recipe = rowwiseRecipe(RecipeName::TorchaoRowwiseWithGwHp);
    recipe[OperandRole::DgradWeight].granularity = Granularity::Tensor;
    recipe[OperandRole::WgradGradient].element = recipe[OperandRole::WgradInput].element = kFloat32;
    return recipe;
}

/// Square blocks give a weight the same values in the forward and the backward pass.
Recipe withSquareWeightBlocks(Recipe recipe) {
    for (const OperandRole role : {OperandRole::FpropWeight, OperandRole::DgradWeight})
        recipe[role].blockRows = recipe[role].blockLength;
    return recipe;
}

Recipe blockRecipe(RecipeName base, Format element, int16_t length, ScaleRounding rounding = ScaleRounding::Up) {
    return uniformRecipe(base, {element, Granularity::Block, ScaleFormat::E8m0, rounding, length, 1});
}

/// As in "Pretraining Large Language Models with NVFP4", arXiv 2509.25149.
Recipe nvfp4Recipe(RecipeName base) {
    Recipe recipe =
        uniformRecipe(base, {kFloat4E2m1, Granularity::Block, ScaleFormat::E4m3, ScaleRounding::Nearest, 16, 1});
    recipe[OperandRole::DgradGradient].rounding = recipe[OperandRole::WgradGradient].rounding =
        RoundingMode::Stochastic;
    recipe[OperandRole::WgradGradient].hadamard = recipe[OperandRole::WgradInput].hadamard = true;
    return withSquareWeightBlocks(recipe);
}

Recipe withTorchaoFormulas(Recipe recipe) {
    for (Quantization& operand : recipe.operands) operand.followsTorchao = true;
    return recipe;
}

NamedRecipe ofLibrary(std::string_view name, RecipeLibrary library, std::string_view summary, Recipe recipe) {
    recipe.linearOnly = true;
    return {name, library, summary, library == RecipeLibrary::Torchao ? withTorchaoFormulas(recipe) : recipe};
}

// The libraries' recipes are those of torchao 0.18 and Transformer Engine 2.21, with their default settings.
std::vector<NamedRecipe> makeNamedRecipes() {
    using enum RecipeName;
    constexpr RecipeLibrary kNone = RecipeLibrary::None, kTorchao = RecipeLibrary::Torchao,
                            kTe = RecipeLibrary::TransformerEngine;
    return {
        {"tf32", kNone, "Products with 10 bits of mantissa, the rest in float32", uniformRecipe(Tf32, {kTf32})},
        {"float8", kNone, "FP8 with a scale for each tensor, as in Keras", tensorwiseRecipe(Float8)},
        {"mxfp8", kTorchao, "FP8 with a power of two for every 32 values", blockRecipe(Mxfp8, kFloat8E4m3, 32)},
        {"mxfp6", kNone, "FP6 with a power of two for every 32 values",
         blockRecipe(Mxfp6, kFloat6E2m3, 32, ScaleRounding::Ocp)},
        {"mxfp4", kNone, "FP4 with a power of two for every 32 values",
         blockRecipe(Mxfp4, kFloat4E2m1, 32, ScaleRounding::Ocp)},
        {"nvfp4", kTe, "FP4 in blocks of 16, as NVIDIA trains with it", withTorchaoFormulas(nvfp4Recipe(Nvfp4))},
        ofLibrary("torchao_tensorwise", kTorchao, "FP8 with a scale for each tensor",
                  tensorwiseRecipe(TorchaoTensorwise)),
        ofLibrary("torchao_rowwise", kTorchao, "FP8 with a power of two for each row", rowwiseRecipe(TorchaoRowwise)),
        ofLibrary("torchao_rowwise_with_gw_hp", kTorchao, "Rowwise FP8, but not for the weight's gradient",
                  rowwiseRecipeWithWideWgrad()),
        ofLibrary("te_delayed", kTe, "FP8 with each tensor's scale from earlier steps",
                  tensorwiseRecipe(TeDelayed, true)),
        ofLibrary("te_current", kTe, "FP8 with a scale for each tensor", tensorwiseRecipe(TeCurrent)),
        ofLibrary("te_blockwise", kTe, "FP8 in blocks of 128, and of 128 × 128 for weights",
                  withSquareWeightBlocks(blockRecipe(TeBlockwise, kFloat8E4m3, 128))),
        ofLibrary("te_mxfp8", kTe, "MXFP8, in linear layers only", blockRecipe(TeMxfp8, kFloat8E4m3, 32)),
        ofLibrary("te_nvfp4", kTe, "NVFP4, in linear layers only", nvfp4Recipe(TeNvfp4)),
    };
}

}  // namespace

std::span<const NamedRecipe> namedRecipes() {
    static const std::vector<NamedRecipe> all = makeNamedRecipes();
    return all;
}

const Recipe* findRecipe(std::string_view name) {
    const auto found = std::ranges::find(namedRecipes(), name, &NamedRecipe::name);
    return found == namedRecipes().end() ? nullptr : &found->recipe;
}

std::span<const Recipe> scaledRecipes() {
    static const std::vector<Recipe> all = [] {
        std::vector<Recipe> scaled;
        for (const NamedRecipe& named : namedRecipes()) {
            if (named.recipe.isScaled()) scaled.push_back(named.recipe);
        }
        return scaled;
    }();
    return all;
}

const Recipe& Recipe::named(RecipeName name) {
    return namedRecipes()[static_cast<size_t>(name)].recipe;
}

std::string Recipe::name() const {
    return std::string(baseName()) + recipeOptionsOf(*this);
}

std::string_view Recipe::baseName() const {
    return namedRecipes()[static_cast<size_t>(base)].name;
}

RecipeLibrary Recipe::library() const {
    return namedRecipes()[static_cast<size_t>(base)].library;
}

bool Recipe::isScaled() const {
    return std::ranges::any_of(operands, &Quantization::isScaled);
}

Format Recipe::narrowestElement() const {
    return std::ranges::min(operands, {}, [](const Quantization& operand) { return operand.element.bits(); }).element;
}

int64_t Recipe::featureMultiple() const {
    constexpr int64_t kForTensorCores = 16, kMxBlock = 32;
    return std::ranges::count(operands, kMxBlock, &Quantization::blockLength) > 0 ? kMxBlock : kForTensorCores;
}

}  // namespace mantissa
