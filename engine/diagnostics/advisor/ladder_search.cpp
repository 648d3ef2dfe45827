// The part of RemedySearch that advises on recipes.

#include <algorithm>

#include "engine/diagnostics/advisor/search.h"

namespace mantissa {
namespace {

constexpr size_t kMostToGiveBack = 8;  // Layers, each of which takes a trial.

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
size_t likeliestPlan(const std::vector<LadderPlan>& plans, size_t tried, const Verdict& verdict) {
    const PairedFigure loss = verdict.loss.value_or(PairedFigure{});
    if (!loss.exceedsTolerance() || !std::isfinite(loss.own)) return (tried + plans.size()) / 2;
    const auto passes = [&](const LadderPlan& plan) {
        return plan.harmShare * (loss.own - loss.twin) <= plans[tried].harmShare * loss.allowed / 2;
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

std::optional<double> RemedySearch::screenedAnswers(Remedies remedies) const {
    std::ranges::sort(remedies.layers);
    const auto found = screened_.find(remedies);
    const std::optional<AnswerDivergence> answers =
        found == screened_.end() ? std::nullopt : found->second.verdict.answers;
    return answers && answers->agreement ? std::optional(answers->clearChanges) : std::nullopt;
}

bool RemedySearch::planFails(const LadderPlan& plan) {
    const Candidate& candidate = evaluate(remediesOf(plan));
    if (candidate.grade != Candidate::Grade::Fails) return false;
    const Verdict& verdict = candidate.verdict;
    if (!baseAnswers_ || !ladder_ || !verdict.answers || verdict.reason < Verdict::Reason::Harm) return true;
    // Screening has compared more answers than a training trial does.
    const double addedChanges = std::max(
        verdict.answers->clearChanges - baseAnswers_->clearChanges,
        !candidate.runs.front().isInference ? 0 : verdict.answers->probabilityMoved - baseAnswers_->probabilityMoved);
    if (screened_.empty() && addedChanges > training_.tolerance) return true;
    const PairedFigure loss = verdict.loss.value_or(PairedFigure{});
    if (!loss.exceedsTolerance()) return false;
    const PairedFigure base = evaluate(remediesOf(ladder_->planFor(0))).verdict.loss.value_or(PairedFigure{});
    return loss.own - loss.twin - std::max(0.0, base.own - base.twin) > loss.allowed;
}

bool RemedySearch::bisect(const std::vector<LadderPlan>& plans, size_t first) {
    constexpr double kFewestTrials = 3;
    const auto mostTrials =
        candidateCount() - 1 + static_cast<int64_t>(std::clamp(trials_.affordableTrials(), kFewestTrials, 1e3));
    const auto passes = [&](size_t index) {
        // If even the widest plan fails, the search goes on from what its probes find.
        trials_.setFindsCauses(hasTrialsToSpare() || (index + 1 == plans.size() && !baseAnswers_));
        if (planFails(plans[index])) return false;
        best_ = remediesOf(plans[index]);
        return true;
    };
    if (passes(first)) return true;
    // The plan `failing` has failed, and `passing` has passed unless it is past the end.
    size_t failing = first, passing = plans.size();
    for (size_t next = likeliestPlan(plans, first, evaluate(remediesOf(plans[first])).verdict); failing + 1 < passing;
         next = (failing + passing + 1) / 2) {
        if (best_ && candidateCount() >= mostTrials) return false;
        if (!best_ && candidateCount() + 1 >= mostTrials) next = plans.size() - 1;
        next = std::clamp(next, failing + 1, passing - 1);
        (passes(next) ? passing : failing) = next;
    }
    return true;
}

size_t RemedySearch::screen(const std::vector<LadderPlan>& plans) {
    const std::unique_ptr<Trials> trials = trials_.screening();
    if (!trials) return 0;
    AdviceRequest request = request_;
    if (request_.progress)
        request.progress = [this](const std::string& message, double fraction) {
            request_.progress("Without training. " + message, fraction);
        };
    RemedySearch search(request, *trials, backend_);
    std::tie(search.start_, search.ladder_) = std::pair(start_, ladder_);
    if (search.planFails(plans.back()) && !search.findRemediesBeyondRecipes()) return 0;
    trials->setFindsCauses(false);
    size_t first = 0;
    for (size_t last = plans.size() - 1; first < last;) {
        const size_t middle = (first + last) / 2;
        search.planFails(plans[middle]) ? first = middle + 1 : last = middle;
    }
    std::tie(baseAnswers_, beyondRecipes_, evidenceBeyondRecipes_, screened_) =
        std::tie(search.baseAnswers_, search.beyondRecipes_, search.evidenceBeyondRecipes_, search.candidates_);
    return first;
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
    const Verdict base = (search.candidates_[{}] = evaluate({.layers = allSteps})).verdict;
    // A large language model may need most of its layers in float32 to keep its top tokens. Such advice would say
    // nothing about the recipe, so then plans are judged by what they add.
    const bool onlyAnswersChange =
        base.reason == Verdict::Reason::AnswersChange && base.answers && base.answers->agreement;
    trials_.setFindsCauses(true);
    search.widen(onlyAnswersChange ? kMostToGiveBack : SIZE_MAX);
    if (search.best_ &&
        (distinct(search.best_->layers).size() <= kMostToGiveBack || (trials_.trains() && hasTrialsToSpare())))
        search.narrow();
    otherCandidates_ = search.candidateCount() - 1;
    if (!search.best_ && onlyAnswersChange) baseAnswers_ = base.answers;
    if (!search.best_) return onlyAnswersChange;
    beyondRecipes_ = *search.best_;
    for (const std::string& layer : distinct(beyondRecipes_.layers)) {
        evidenceBeyondRecipes_[layer] = search.evidenceFor(layer);
        beyondRecipes_.layers.insert(beyondRecipes_.layers.end(), std::ranges::count(allSteps, layer), layer);
    }
    return true;
}

bool RemedySearch::climb() {
    const RecipeLadder& ladder =
        ladder_.emplace(model_, trials_.probeRecipes(withRecipesChanged(request_.variant.policies, turnOperandsOff),
                                                     RecipeLadder::recipesOnRungs(model_)));
    if (request_.limits.narrowShare) {
        const Remedies chosen = remediesOf(ladder.planFor(*request_.limits.narrowShare));
        trials_.setFindsCauses(hasTrialsToSpare());
        evaluate(chosen);
        best_ = chosen;
        return true;
    }
    const std::vector<LadderPlan> plans = ladder.plans();
    const bool screens = !hasTrialsToSpare() && evaluate({}).grade == Candidate::Grade::Fails;
    bool isMinimal = bisect(plans, screens ? screen(plans) : 0);
    if (!best_ && !baseAnswers_ && findRemediesBeyondRecipes()) isMinimal = bisect(plans, 0);
    if (!best_ || *best_ == Remedies{} || !hasTrialsToSpare()) return isMinimal;
    if (!baseAnswers_ && distinct(best_->layers).size() <= kMostToGiveBack) narrow();
    try {
        for (const LadderPlan& plan : plans) evaluate(remediesOf(plan));
    } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): these trials only fill in the curve.
    }
    return isMinimal;
}

}  // namespace mantissa
