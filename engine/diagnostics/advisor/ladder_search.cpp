// The part of RemedySearch that advises on recipes.

#include <algorithm>

#include "engine/diagnostics/advisor/search.h"

namespace mantissa {
namespace {

/// Returns the policies with each recipe passed through `change`.
template <class Change>
Policies withRecipesChanged(Policies policies, const Change& change) {
    change(policies.global.recipe);
    for (auto& entry : policies.overrides) change(entry.second.recipe);
    return policies;
}

/// A recipe that quantizes nothing still opens attention up, so that its products can be measured.
void turnOperandsOff(std::optional<Recipe>& recipe) {
    if (!recipe) return;
    for (Quantization& operand : recipe->operands) operand.element = kFloat32;
}

/// Returns the first plan that should come within the tolerance, if the harm that was measured shrinks as estimated.
size_t likeliestPlan(const std::vector<LadderPlan>& plans, const Verdict& asked) {
    const PairedFigure loss = asked.loss.value_or(PairedFigure{});
    if (!loss.exceedsTolerance() || !std::isfinite(loss.own)) return plans.size() / 2;
    const auto passes = [&](const LadderPlan& plan) {
        return plan.harmShare * (loss.own - loss.twin) <= loss.allowed / 2;
    };
    return std::ranges::find_if(plans, passes) - plans.begin();
}

}  // namespace

bool RemedySearch::hasTrialsToSpare() const {
    constexpr double kPlenty = 24;
    return trials_.affordableTrials() >= kPlenty;
}

Remedies RemedySearch::remediesOf(const LadderPlan& plan) const {
    Remedies remedies = beyondRecipes_;
    for (const std::string& layer : plan.layers) {
        if (std::ranges::count(beyondRecipes_.layers, layer) == 0) remedies.layers.push_back(layer);
    }
    return remedies;
}

bool RemedySearch::bisect(const std::vector<LadderPlan>& plans) {
    constexpr double kFewestTrials = 4;
    const auto mostTrials =
        candidateCount() - 1 + static_cast<int64_t>(std::clamp(trials_.affordableTrials(), kFewestTrials, 1e3));
    const auto passes = [&](size_t index) {
        const Remedies remedies = remediesOf(plans[index]);
        if (evaluate(remedies).grade == Candidate::Grade::Fails) return false;
        best_ = remedies;
        return true;
    };
    if (passes(0)) return true;
    // The plan `failing` has failed, and `passing` has passed unless it is past the end.
    size_t failing = 0, passing = plans.size();
    for (size_t next = likeliestPlan(plans, evaluate(remediesOf(plans.front())).verdict); failing + 1 < passing;
         next = (failing + passing + 1) / 2) {
        if (best_ && candidateCount() >= mostTrials) return false;
        if (!best_ && candidateCount() + 1 >= mostTrials) next = plans.size() - 1;
        next = std::clamp(next, failing + 1, passing - 1);
        (passes(next) ? passing : failing) = next;
    }
    return true;
}

bool RemedySearch::findRemediesBeyondRecipes() {
    AdviceRequest request = request_;
    request.variant.policies =
        withRecipesChanged(request.variant.policies, [](std::optional<Recipe>& recipe) { recipe.reset(); });
    request.limits.narrowShare.reset();
    const LayerPolicies plain = lower(request.graph, request.variant.policies).policies;
    if (!ladder_ || std::ranges::none_of(plain, [](const auto& entry) { return canBeWidened(entry.second); }))
        return false;
    const std::vector<std::string> allSteps = ladder_->planFor(0).layers;

    RemedySearch search(request, trials_, backend_);
    search.start_ = start_;
    search.candidates_[{}] = evaluate({.layers = allSteps});
    search.run();
    otherCandidates_ = search.candidateCount() - 1;
    if (!search.best_) return false;
    beyondRecipes_ = *search.best_;
    for (const std::string& layer : distinct(beyondRecipes_.layers)) {
        evidenceBeyondRecipes_[layer] = search.evidenceFor(layer);
        beyondRecipes_.layers.insert(beyondRecipes_.layers.end(), std::ranges::count(allSteps, layer), layer);
    }
    return true;
}

bool RemedySearch::climb() {
    constexpr size_t kMostToGiveBack = 8;
    const RecipeLadder& ladder =
        ladder_.emplace(model_, trials_.probeRecipes(withRecipesChanged(request_.variant.policies, turnOperandsOff),
                                                     RecipeLadder::recipesOnRungs(model_)));
    if (request_.limits.narrowShare) {
        const Remedies chosen = remediesOf(ladder.planFor(*request_.limits.narrowShare));
        evaluate(chosen);
        best_ = chosen;
        return true;
    }
    const std::vector<LadderPlan> plans = ladder.plans();
    bool isMinimal = bisect(plans);
    if (!best_ && findRemediesBeyondRecipes()) isMinimal = bisect(plans);
    if (!best_ || *best_ == Remedies{} || !hasTrialsToSpare()) return isMinimal;
    if (distinct(best_->layers).size() <= kMostToGiveBack) narrow();
    try {
        for (const LadderPlan& plan : plans) evaluate(remediesOf(plan));
    } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): these trials only fill in the curve.
    }
    return isMinimal;
}

}  // namespace mantissa
