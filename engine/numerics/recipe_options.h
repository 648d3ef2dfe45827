#pragma once

// The options that edit a recipe, as in "mxfp8+scale-rounding:ocp" or "nvfp4+wgrad.element:none".

#include <vector>

#include "engine/numerics/recipe.h"
#include "engine/support/enum_names.h"

namespace mantissa {

inline constexpr Names<OperandRole, kOperandRoles.size()> kOperandNames{
    "operand",
    {{{OperandRole::FpropInput, "fprop.input"},
      {OperandRole::FpropWeight, "fprop.weight"},
      {OperandRole::DgradGradient, "dgrad.gradient"},
      {OperandRole::DgradWeight, "dgrad.weight"},
      {OperandRole::WgradGradient, "wgrad.gradient"},
      {OperandRole::WgradInput, "wgrad.input"}}}};

inline constexpr Names<RoundingMode, 3> kRoundingModes{"rounding",
                                                       {{{RoundingMode::Nearest, "nearest"},
                                                         {RoundingMode::Stochastic, "stochastic"},
                                                         {RoundingMode::TowardZero, "zero"}}}};

/// One setting of an operand's Quantization, as text.
struct OperandSetting {
    std::string_view key, title, help;
    std::vector<std::string> choices;
    bool takesOtherValues;
    std::string (*get)(const Quantization&);
    /// Throws InputError.
    void (*set)(Quantization&, std::string_view value);
};

std::span<const OperandSetting> operandSettings();

/// Whether an option, given without its plus sign, is one of a recipe's.
bool isRecipeOption(std::string_view option);
/// Throws InputError.
void applyRecipeOption(std::string_view option, Recipe& recipe);
/// Returns the options that make the recipe from its base, each after a plus sign.
std::string recipeOptionsOf(const Recipe& recipe);
/// Throws an InputError if an operand has settings that do not go together.
void requireConsistent(const Recipe& recipe);

}  // namespace mantissa
