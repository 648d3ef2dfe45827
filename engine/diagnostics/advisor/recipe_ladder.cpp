#include "engine/diagnostics/advisor/recipe_ladder.h"

#include <algorithm>

#include "engine/diagnostics/advisor/remedies.h"
#include "engine/diagnostics/findings.h"

namespace mantissa {
namespace {

/// Returns the layer's recipe and any above it.
std::vector<Recipe> rungsOf(Policy policy) {
    std::vector<Recipe> rungs;
    for (; policy.recipe; policy = nextWiderPolicy(policy)) rungs.push_back(*policy.recipe);
    return rungs;
}

}  // namespace

std::vector<Recipe> RecipeLadder::recipesOnRungs(const LoweredModel& model) {
    std::set<Recipe> recipes;
    for (const std::string& layer : model.quantizedLayers) {
        for (const Recipe& recipe : rungsOf(model.policies.at(layer))) recipes.insert(recipe);
    }
    return {recipes.begin(), recipes.end()};
}

RecipeLadder::RecipeLadder(const LoweredModel& model, const ProbeRecord& probe) {
    std::vector<std::pair<std::string, std::vector<RecipeStatistics>>> layers;
    HarmShares harm;
    double multiplications = 0;
    for (const LayerStatistics& layer : probe.layers) {
        if (!model.quantizedLayers.contains(layer.layer)) continue;
        std::vector<RecipeStatistics> rungs;
        for (const Recipe& recipe : rungsOf(model.policies.at(layer.layer))) {
            const RecipeStatistics* const found = layer.under(recipe.name());
            rungs.push_back(found == nullptr ? RecipeStatistics{} : *found);
        }
        harm.addLayer(rungs.front());
        multiplications += rungs.front().multiplications;
        layers.emplace_back(layer.layer, std::move(rungs));
    }
    for (const auto& [layer, rungs] : layers) {
        const double widened =
            rungs.front().multiplications / std::max(multiplications, 1.0) / static_cast<double>(rungs.size());
        double priority = INFINITY;
        for (size_t i = 0; i < rungs.size(); ++i) {
            const double removed = harm.of(rungs[i]) - (i + 1 < rungs.size() ? harm.of(rungs[i + 1]) : 0);
            priority = std::fmin(priority, removed / widened);
            steps_.push_back({layer, widened, removed, priority});
        }
    }
    std::ranges::stable_sort(steps_, std::greater{}, &Step::priority);
}

LadderPlan RecipeLadder::planOf(std::vector<std::string> layers) const {
    std::multiset<std::string> left(layers.begin(), layers.end());
    LadderPlan plan{std::move(layers), 0, 0};
    for (const Step& step : steps_) {
        if (left.extract(step.layer)) continue;
        plan.narrowShare += step.widenedShare;
        plan.harmShare += step.removedHarm;
    }
    plan.narrowShare = plan.layers.empty() ? 1 : plan.narrowShare;  // The sum may be off in its last bits.
    return plan;
}

LadderPlan RecipeLadder::planFor(double narrowShare) const {
    constexpr double kRoundingError = 1e-9;
    std::vector<std::string> layers;
    std::set<std::string> passedOver;
    double share = 1;
    for (const Step& step : steps_) {
        if (passedOver.contains(step.layer) || share - step.widenedShare < narrowShare - kRoundingError) {
            passedOver.insert(step.layer);
        } else {
            share -= step.widenedShare;
            layers.push_back(step.layer);
        }
    }
    return planOf(std::move(layers));
}

std::vector<LadderPlan> RecipeLadder::plans() const {
    constexpr std::array kShares{0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0};
    std::vector<LadderPlan> all{planOf({})};
    if (steps_.size() <= kShares.size()) {
        for (std::vector<std::string> layers; const Step& step : steps_) {
            layers.push_back(step.layer);
            all.push_back(planOf(layers));
        }
        return all;
    }
    for (const double share : kShares) {
        if (LadderPlan plan = planFor(share); plan.layers != all.back().layers) all.push_back(std::move(plan));
    }
    return all;
}

std::optional<std::string> RecipeLadder::describe(const std::string& layer) const {
    if (std::ranges::count(steps_, layer, &Step::layer) == 0) return std::nullopt;
    double harm = 0, arithmetic = 0;
    for (const Step& step : steps_) {
        harm += step.layer == layer ? step.removedHarm : 0;
        arithmetic += step.layer == layer ? step.widenedShare : 0;
    }
    return fmt::format("The probes put {} of the harm down to it, for {} of the arithmetic.", describePercent(harm),
                       describePercent(arithmetic));
}

}  // namespace mantissa
