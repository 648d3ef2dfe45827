#pragma once

#include "engine/diagnostics/advisor/advisor.h"
#include "engine/runs/comparison/text_tables.h"

namespace mantissa {

/// Returns a row for each layer, with the figures of its worst operands.
TextTable recipeRankingTable(std::span<const RankedLayer> layers);
JsonFields rankedLayerFields(const RankedLayer& layer);
/// Says why a run has no figures for a recipe.
std::string describeMissingRecipe(const RunLog& run, const Recipe& recipe);

/// Returns a row for each point of the advice's curve.
TextTable tradeOffTable(const Advice& advice);
Value tradeOffFields(const Advice::TradeOff& point);

}  // namespace mantissa
