#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/diagnostics/advisor/recipe_ladder.h"
#include "engine/diagnostics/advisor/remedies.h"
#include "engine/diagnostics/advisor/trials.h"
#include "engine/diagnostics/hazards/hazards.h"
#include "engine/support/timing.h"

namespace mantissa {

/// One set of remedies, and how it did.
struct Candidate {
    /// Each is better than the one before it.
    enum class Grade { Fails, Doubtful, Passes };

    Grade grade = Grade::Fails;
    std::vector<Evidence> runs{};  // By seed. Empty if the candidate could not be run.
    Verdict verdict{};
    /// A clause that says what happened.
    std::string description{};
    /// The layers that its failure is put down to, and those that hazards and probes suspect, the most first.
    std::vector<std::string> blamed{}, ranking{};
    double lowestLossScale = 1;
    /// Whether it failed its RangeCheck, and so was not trained.
    bool isOutOfRange = false;
};

/// Adds remedies until a candidate no longer fails, and then takes away those that are not needed. For a recipe it
/// bisects the plans of a RecipeLadder.
class RemedySearch {
public:
    /// Thrown when the time is up, or the search is cancelled.
    struct Stopped : std::exception {};

    /// Throws InputError.
    RemedySearch(const AdviceRequest& request, Trials& trials, const BackendInfo& backend);

    /// Returns false if it left out trials that the time limit was estimated to have no room for.
    bool run();
    /// Tries the variant as it was given under the framework ideal, and returns whether it passes there.
    bool passesUnderIdeal();

    const LoweredModel& model() const { return model_; }
    /// Returns null for remedies that have not been tried.
    const Candidate* find(Remedies remedies) const;
    int64_t candidateCount() const { return std::ssize(candidates_) + otherCandidates_; }
    /// Empty if no layer has a recipe.
    const std::optional<RecipeLadder>& ladder() const { return ladder_; }
    /// Returns the plan's remedies, with any that the model needs even without the recipe.
    Remedies remediesOf(const LadderPlan& plan) const;
    /// Whether trials are so cheap that more can be made than the advice needs.
    bool hasTrialsToSpare() const;
    /// Returns the share of the answers that clearly differ from float32's, if screening has measured that.
    std::optional<double> screenedAnswers(Remedies remedies) const;
    /// Set if the model's answers change too much even without its recipes, and a few wider layers do not cure that.
    const std::optional<AnswerDivergence>& baseAnswers() const { return baseAnswers_; }
    /// The least that has been found not to fail.
    const std::optional<Remedies>& best() const { return best_; }
    /// Returns why the layer was widened.
    std::string evidenceFor(const std::string& layer) const;
    bool isCancelled() const { return request_.cancelled && request_.cancelled(); }

private:
    double elapsedFraction() const { return (nowInMilliseconds() - start_) / 1e3 / request_.limits.seconds; }
    const Candidate& evaluate(const Remedies& remedies);
    Candidate tryOut(const Variant& variant, const Remedies& remedies);
    /// Returns a failed candidate if the variant's first forward pass leaves too little headroom for a remedy.
    std::optional<Candidate> checkRanges(const Variant& variant);
    void grade(Candidate& candidate, const Trial& first, const Variant& variant, bool isRemedy) const;
    std::vector<Hazard> hazardsOf(const Variant& variant) const;
    /// Adds the cheapest remedy that is not for single layers, if any is left that applies.
    bool addGeneralRemedy(Remedies& remedies, const Candidate& last) const;
    /// Gives up rather than widen more layers than that.
    void widen(size_t mostLayers = SIZE_MAX);
    void narrow();

    // ladder_search.cpp
    bool climb();
    /// Looks for the narrowest plan that passes, from `first` on. Returns false if it ran out of trials.
    bool bisect(const std::vector<LadderPlan>& plans, size_t first);
    /// Returns the first plan that Trials::screening() does not rule out.
    size_t screen(const std::vector<LadderPlan>& plans);
    /// Searches the model without its recipes, and keeps what that needs in every plan, or else sets baseAnswers_.
    /// Returns false if it could do neither.
    bool findRemediesBeyondRecipes();
    /// Whether the plan fails, by more than the policy under its recipe does by itself.
    bool planFails(const LadderPlan& plan);

    const AdviceRequest& request_;
    Trials& trials_;
    BackendInfo backend_;
    TrainingConfig training_;
    LoweredModel model_;
    double start_ = nowInMilliseconds();
    std::vector<std::string> narrowLayers_;     // Those that could be widened, in topological order.
    std::map<Remedies, Candidate> candidates_;  // Their layers are sorted.
    std::optional<Remedies> best_;
    std::unique_ptr<RangeCheck>
        rangeCheck_;  // Null unless the policy as it was given overflows in its first forward pass.
    std::optional<RecipeLadder> ladder_;
    /// These four come from findRemediesBeyondRecipes().
    std::optional<AnswerDivergence> baseAnswers_;
    Remedies beyondRecipes_;
    std::map<std::string, std::string> evidenceBeyondRecipes_;
    int64_t otherCandidates_ = 0;
    std::map<Remedies, Candidate> screened_;
};

}  // namespace mantissa
