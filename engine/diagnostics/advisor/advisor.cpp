#include "engine/diagnostics/advisor/advisor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnostics/advisor/search.h"
#include "engine/diagnostics/advisor/trade_off_curve.h"
#include "engine/support/text.h"

// Runs the search, and puts its result into words.

namespace mantissa {
namespace {

using Outcome = Advice::Outcome;

class AdviceWriter {
public:
    AdviceWriter(const AdviceRequest& request, const Trials& trials, const RemedySearch& search)
        : request_(request), trials_(trials), search_(search), target_(request.variant.policies.global.name()) {
        const Policies& asked = request.variant.policies;
        if (asked.global.recipe)
            touchedByTarget_ =
                lower(request.graph, {.global = asked.global, .framework = asked.framework}).quantizedLayers;
    }

    /// `isMinimal` is false if the search was broken off.
    Advice write(bool isMinimal, bool passesUnderIdeal) const {
        Advice advice{.steps = trials_.length(), .trials = search_.candidateCount()};
        const Candidate* const asked = search_.find({});
        if (asked != nullptr)
            std::tie(advice.asked, advice.askedEvidence) = std::pair(asked->verdict, asked->runs.front());
        addTradeOffCurve(request_, search_, advice);
        const auto conclude = [&](Outcome outcome, std::string summary) {
            advice.outcome = outcome;
            advice.summary = std::move(summary);
            return advice;
        };
        if (search_.isCancelled()) return conclude(Outcome::Stopped, "The search was cancelled.");
        if (asked != nullptr && asked->verdict.reason == Verdict::Reason::Float32Fails)
            return conclude(Outcome::Float32Fails,
                            "No policy can be advised, since float32 itself fails. " + firstFinding(*asked));
        const std::optional<Remedies>& best = search_.best();
        if (asked == nullptr || (!best && !isMinimal))
            return conclude(Outcome::OutOfTime,
                            fmt::format("Nothing that was tried in {:g} s passed. Allow more time, or fewer steps.",
                                        request_.limits.seconds));

        std::string summary;
        if (asked->grade == Candidate::Grade::Fails) {
            summary = fmt::format("As it is, {} does not pass: {}.{}\n", request_.variant.policies.describe(),
                                  asked->description,
                                  passesUnderIdeal ? " The fault is in how the framework computes, not in the format: "
                                                     "it is safe under the framework ideal."
                                                   : "");
        }
        if (const std::optional<AnswerDivergence>& base = search_.baseAnswers(); base && best) {
            summary += fmt::format(
                "Nor does {}, which changes {} of the answers by itself, so this plan is only the narrowest that adds "
                "no more than the tolerance to its harm.\n",
                request_.variant.policies.global.withoutRecipe().name(), describePercent(base->clearChanges));
        }
        Variant advised = best ? best->applyTo(request_.variant, search_.model()) : request_.variant;
        if (!best || !hasNarrowLayer(advised)) {
            advised = {Policy{}.name(), {.global = {}, .framework = request_.variant.policies.framework}};
            advice.variant = advised;
            advice.widensLosses = !best || best->float32Loss;
            advice.kept = keptLayers(advised);
            return conclude(Outcome::NoneMeets, fmt::format("{}No layer was found that can stay in {}, so use float32, "
                                                            "or try a wider format or a larger tolerance.",
                                                            summary, target_));
        }
        const Candidate& chosen = *search_.find(*best);
        advised.name = target_ + " advised";
        advice.variant = advised;
        advice.advised = chosen.verdict;
        advice.widensLosses = best->float32Loss;
        advice.kept = keptLayers(advised);
        for (const auto& [name, isUsed] : {std::pair{"loss-scaling", best->dynamicScale || best->settledScale},
                                           {"float32-loss", best->float32Loss},
                                           {"master-weights", best->masterWeights}}) {
            if (isUsed) advice.remedies.emplace_back(name);
        }
        std::string verdict = chosen.verdict.message;
        // The message of an unsafe verdict would send the user to the advisor.
        if (chosen.verdict.safety == Safety::Unsafe)
            verdict = fmt::format("{}: {}.", verdict.substr(0, verdict.find(':')), chosen.description);
        if (*best != Remedies{})
            verdict.replace(0, 1, "Then it is " + kSafeties.of(chosen.verdict.safety).substr(0, 1));
        summary += fmt::format("{}\n{}{}", describeChange(*best, chosen, advice), verdict,
                               isMinimal ? "" : " Time ran out, so less might do.");
        if (request_.limits.narrowShare) return conclude(Outcome::Chosen, summary);
        if (search_.baseAnswers()) return conclude(Outcome::BaseFails, summary);
        return conclude(chosen.grade != Candidate::Grade::Passes ? Outcome::Inconclusive
                        : isMinimal                              ? Outcome::Found
                                                                 : Outcome::FoundNotMinimal,
                        summary);
    }

private:
    static std::string firstFinding(const Candidate& candidate) {
        return candidate.verdict.findings.empty() ? "Look at the data and the learning rate."
                                                  : candidate.verdict.findings.front().message;
    }

    bool hasNarrowLayer(const Variant& variant) const {
        const LayerPolicies policies = lower(request_.graph, variant.policies).policies;
        return std::ranges::any_of(policies, [](const auto& entry) { return canBeWidened(entry.second); });
    }

    static std::string describeSteps(const Remedies& remedies, const Variant& variant) {
        std::vector<std::string> sentences;
        if (remedies.dynamicScale) sentences.emplace_back("Scale the loss dynamically.");
        if (remedies.settledScale)
            sentences.push_back(fmt::format("Start the loss scale at {}, and let it grow every {} steps.",
                                            describeMagnitude(*remedies.settledScale),
                                            variant.lossScale.growthInterval));
        if (remedies.float32Loss) sentences.emplace_back("Compute the loss in float32.");
        if (remedies.masterWeights)
            sentences.push_back(
                fmt::format("Keep master weights in float32, as {} does.", variant.policies.global.name()));
        std::map<Policy, std::vector<std::string>> layers;
        for (const std::string& layer : distinct(remedies.layers)) layers[variant.policies.of(layer)].push_back(layer);
        for (const auto& [policy, names] : layers) {
            sentences.push_back(fmt::format("Keep {} in {}.", describeLayers(names), policy.name()));
        }
        return joined(sentences, " ");
    }

    std::string describeChange(const Remedies& remedies, const Candidate& chosen, const Advice& advice) const {
        if (request_.limits.narrowShare && remedies == Remedies{}) return "No layer can be widened within that share.";
        if (remedies != Remedies{})
            return describeSteps(remedies, advice.variant.value_or(Variant{})) + describeNarrowShare(remedies);
        const int64_t wide = std::ranges::count_if(search_.model().policies, [&](const auto& entry) {
            return !search_.model().widenedByFramework.contains(entry.first) &&
                   isWiderThanTarget(entry.first, entry.second);
        });
        const char* const finding = chosen.verdict.safety == Safety::Safe ? "needs" : "was found to need";
        if (wide == 0 && advice.kept.empty()) return fmt::format("No layer {} to be wider than {}.", finding, target_);
        return fmt::format("{} already wider than {}, and no other {} to be.",
                           wide == 1 ? "One layer is" : fmt::format("{} layers are", wide), target_, finding);
    }

    bool isWiderThanTarget(const std::string& layer, const Policy& policy) const {
        const Policy& target = request_.variant.policies.global;
        return isWider(policy, touchedByTarget_.contains(layer) ? target : target.withoutRecipe(), hasVariables(layer));
    }

    std::string describeNarrowShare(const Remedies& remedies) const {
        const std::optional<RecipeLadder>& ladder = search_.ladder();
        if (!ladder || remedies.layers.empty()) return "";
        return fmt::format(" That keeps {} of the recipe's arithmetic narrow.",
                           describePercent(ladder->planOf(remedies.layers).narrowShare));
    }

    bool hasVariables(const std::string& layer) const {
        return std::ranges::count(search_.model().variables, layer, &Variable::layer) > 0;
    }

    std::vector<Advice::KeptLayer> keptLayers(const Variant& advised) const {
        const LoweredModel model = lower(request_.graph, advised.policies);
        const LayerPolicies& policies = model.policies;
        const std::vector<std::string> widened = search_.best().value_or(Remedies{}).layers;
        std::vector<Advice::KeptLayer> kept;
        for (const size_t node : request_.graph.topologicalOrder()) {
            const std::string& layer = request_.graph.nodes[node].layer;
            if (!policies.contains(layer) || std::ranges::count(kept, layer, &Advice::KeptLayer::layer) > 0) continue;
            const Policy &now = policies.at(layer), &given = search_.model().policies.at(layer);
            // Autocast follows a widened layer by itself.
            if (std::ranges::count(widened, layer) > 0 ||
                (isWider(now, search_.model().quantizedLayers.contains(layer) ? given : given.withoutRecipe(),
                         hasVariables(layer)) &&
                 !model.widenedByFramework.contains(layer))) {
                kept.push_back({layer, now, search_.best() ? search_.evidenceFor(layer) : "Nothing narrower passed."});
            } else if (request_.asksGlobalPolicy && !model.widenedByFramework.contains(layer) &&
                       isWiderThanTarget(layer, now)) {
                kept.push_back({layer, now, "It had this policy already, and nothing narrower was tried."});
            }
        }
        return kept;
    }

    const AdviceRequest& request_;
    const Trials& trials_;
    const RemedySearch& search_;
    std::string target_;
    std::set<std::string> touchedByTarget_;  // The layers that its recipe would apply to.
};

Advice adviseWith(const AdviceRequest& request, Trials& trials, const Backend& backend) {
    RemedySearch search(request, trials, backend.info());
    bool isMinimal = false, passesUnderIdeal = false;
    try {
        isMinimal = search.run();
        passesUnderIdeal = request.variant.policies.framework != Framework::Ideal &&
                           (!search.ladder() || search.hasTrialsToSpare()) &&
                           search.find({})->verdict.safety == Safety::Unsafe && search.passesUnderIdeal();
    } catch (const RemedySearch::Stopped&) {  // NOLINT(bugprone-empty-catch): what was found so far is still advice.
    }
    return AdviceWriter(request, trials, search).write(isMinimal, passesUnderIdeal);
}

}  // namespace

Advice advise(const AdviceRequest& request, BatchSource& source, Backend& backend) {
    return adviseWith(request, *makeTrainingTrials(request, source, backend), backend);
}

Advice adviseOnInference(const AdviceRequest& request, const InferenceData& data, Backend& backend) {
    return adviseWith(request, *makeInferenceTrials(request, data, backend), backend);
}

void widenLosses(TrainingConfig& training) {
    for (OutputLoss& term : training.losses) term.loss.config.erase("dtype");
}

double defaultAdviceSeconds(const Weights& weights) {
    constexpr double kSecondsPerParameter = 5e-6, kMostSeconds = 600;
    double parameters = 0;
    for (const auto& entry : weights) parameters += static_cast<double>(entry.second.size());
    return std::clamp(std::round(kSecondsPerParameter * parameters), AdviceLimits{}.seconds, kMostSeconds);
}

}  // namespace mantissa
