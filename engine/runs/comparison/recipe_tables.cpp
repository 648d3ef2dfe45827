#include "engine/runs/comparison/recipe_tables.h"

#include <algorithm>

namespace mantissa {
namespace {

std::string describeHarm(std::optional<double> harm) {
    return harm ? fmt::format("{:.2f}%", 100 * *harm) : "-";
}

Value numberOrNull(std::optional<double> number) {
    return number ? Value(*number) : Value();
}

}  // namespace

TextTable recipeRankingTable(std::span<const RankedLayer> layers) {
    TextTable table{{"Layer", "Harm", "Arithmetic", "Flushed", "Saturated", "Amax / RMS", "SNR", "Noisiest operand"}};
    for (const auto& [layer, statistics, harmShare, arithmeticShare] : layers) {
        const OperandStatistics worst = statistics->worst();
        table.push_back({layer->layer, describePercent(harmShare), describePercent(arithmeticShare),
                         describePercent(worst.flushed), describePercent(worst.saturated),
                         describeMagnitude(worst.outlierRatio), fmt::format("{:.1f} dB", worst.signalToNoise),
                         kOperandNames.of(statistics->noisiest())});
    }
    return table;
}

JsonFields rankedLayerFields(const RankedLayer& layer) {
    Config operands;
    for (const OperandRole role : kOperandRoles) {
        if (const std::optional<OperandStatistics>& operand = (*layer.statistics)[role])
            operands[kOperandNames.of(role)] = Config{{"flushed", operand->flushed},
                                                      {"saturated", operand->saturated},
                                                      {"outlier_ratio", operand->outlierRatio},
                                                      {"snr", operand->signalToNoise}};
    }
    return {{"layer", layer.layer->layer},
            {"recipe", layer.statistics->recipe},
            {"harm_share", layer.harmShare},
            {"arithmetic_share", layer.arithmeticShare},
            {"loss_noise", layer.statistics->lossNoise},
            {"operands", operands}};
}

std::string describeMissingRecipe(const RunLog& run, const Recipe& recipe) {
    if (!recipe.isScaled()) return fmt::format("{} has no scales, so probes do not try it.", recipe.name());
    if (run.probeOfRecipe(Recipe::named(RecipeName::Mxfp8).name(), 0) == nullptr)
        return "no probe of this run has tried other recipes. Those of a run in bfloat16, or under a recipe, do.";
    if (recipe.isEdited())
        return fmt::format("probes try only the named recipes, and the run's own. Train under {} to see its figures.",
                           recipe.name());
    return fmt::format("{} applies to no layer of this model.", recipe.name());
}

TextTable tradeOffTable(const Advice& advice) {
    TextTable table{{"Narrow", "Own policies", "Estimated harm", "Measured harm", "Changed answers", "Verdict"}};
    for (const Advice::TradeOff& point : advice.curve) {
        table.push_back(
            {describePercent(point.narrowShare), std::to_string(point.variant.policies.overrides.size()),
             describeHarm(point.estimatedHarm), describeHarm(point.harm), describeHarm(point.changedAnswers),
             (point.safety ? kSafeties.of(*point.safety) : "not trained") + (point.isAdvised ? ", advised" : "")});
    }
    return table;
}

Value tradeOffFields(const Advice::TradeOff& point) {
    Config policies;
    for (const auto& [layer, policy] : point.variant.policies.overrides) policies[layer] = policy.name();
    return Config{{"narrow_share", point.narrowShare},
                  {"estimated_harm", numberOrNull(point.estimatedHarm)},
                  {"harm", numberOrNull(point.harm)},
                  {"changed_answers", numberOrNull(point.changedAnswers)},
                  {"safety", point.safety ? Value(kSafeties.of(*point.safety)) : Value()},
                  {"advised", point.isAdvised},
                  {"layer_policies", policies}};
}

}  // namespace mantissa
