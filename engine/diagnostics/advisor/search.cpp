#include "engine/diagnostics/advisor/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnostics/verdict/verdict_message.h"
#include "engine/project/losses.h"

namespace mantissa {
namespace {

using Grade = Candidate::Grade;

/// A remedy is held to more than the verdict asks, since nobody wants to be sent back for another. It must leave this
/// many bits of headroom, and come within so many tolerances of float32's loss however small that is.
constexpr double kRemedyHeadroom = 2, kRemedyTolerances = 5;

bool wouldGainFromSeeds(const Verdict& verdict, bool isRemedy) {
    if (verdict.reason == Verdict::Reason::Chance) return true;
    if (isRemedy) return false;
    if (verdict.reason == Verdict::Reason::OpenFinding)
        return verdict.openFindings == std::set{FindingKind::LowHeadroom};
    // Harm with no known cause is confirmed before anything is widened for it.
    const auto isSpecific = [](const EventRecord& event) {
        return event.finding && gravityRankOf(event.finding->kind) < gravityRankOf(FindingKind::RoundingError);
    };
    return verdict.reason == Verdict::Reason::Harm && std::ranges::none_of(verdict.findings, isSpecific);
}

/// Whether the harm that a hazard foretells may come only after a short trial has ended.
bool mayStrikeLate(const Hazard& hazard) {
    using enum HazardKind;
    return hazard.serious &&
           (hazard.kind == TargetRange || hazard.kind == TargetIntegers || hazard.kind == InputRange ||
            hazard.kind == NarrowRegression || hazard.kind == RoundedIds || hazard.kind == WeightRange);
}

std::string withoutFullStop(std::string sentence) {
    if (sentence.ends_with('.')) sentence.pop_back();
    return sentence;
}

Remedies without(Remedies remedies, std::span<const std::string> layers) {
    std::erase_if(remedies.layers, [&](const std::string& layer) { return std::ranges::count(layers, layer) > 0; });
    return remedies;
}

bool hasNarrowLoss(const TrainingConfig& training) {
    return std::ranges::any_of(training.losses,
                               [](const OutputLoss& term) { return !lossFunction(term.loss).format.holds(kFloat32); });
}

}  // namespace

RemedySearch::RemedySearch(const AdviceRequest& request, Trials& trials, const BackendInfo& backend)
    : request_(request),
      trials_(trials),
      backend_(backend),
      training_(request.training),
      model_(lowerChecked(request.graph, request.variant.policies)) {
    training_.tolerance = request.limits.tolerance.value_or(training_.tolerance);
    if (request.limits.narrowShare && model_.quantizedLayers.empty())
        refuse("a narrow share is for a recipe, such as mxfp8, but none applies to any layer.");
    model_.requireDeclaredDtypes();
    for (const size_t node : request.graph.topologicalOrder()) {
        const auto policy = model_.policies.find(request.graph.nodes[node].layer);
        if (policy != model_.policies.end() && canBeWidened(policy->second)) narrowLayers_.push_back(policy->first);
    }
    narrowLayers_ = distinct(narrowLayers_);
    if (narrowLayers_.empty())
        refuse(
            "no layer is narrower than float32, so there is nothing to advise on. Name a target policy, such as "
            "mixed_float16.");
}

const Candidate* RemedySearch::find(Remedies remedies) const {
    std::ranges::sort(remedies.layers);
    const auto found = candidates_.find(remedies);
    return found == candidates_.end() ? nullptr : &found->second;
}

std::vector<Hazard> RemedySearch::hazardsOf(const Variant& variant) const {
    if (!trials_.trains()) return {};
    return findHazards({request_.graph, lower(request_.graph, variant.policies), request_.weights, training_, variant,
                        request_.ranges, backend_});
}

void RemedySearch::grade(Candidate& candidate, const Trial& first, const Variant& variant, bool isRemedy) const {
    using enum Verdict::Reason;
    const Verdict& verdict = candidate.verdict;
    candidate.description = describeResult(verdict, candidate.runs);
    if (verdict.reason == NoScores && trials_.length() == 0)
        candidate.description = "its answers are near enough to float32's";
    const auto fail = [&](const std::string& why, const std::vector<std::string>& layers) {
        if (std::exchange(candidate.grade, Grade::Fails) != Grade::Fails && !why.empty())
            candidate.description += ". " + withoutFullStop(why);
        candidate.blamed.insert(candidate.blamed.end(), layers.begin(), layers.end());
    };
    candidate.grade =
        verdict.reason == WithinTolerance || verdict.reason == Unfinished ? Grade::Passes : Grade::Doubtful;
    // A forecast stands in for the rest of a run's ranges. Nothing does for the rest of the rows, or for narrow
    // variables, whose updates and averages stall only as they settle.
    if (!trials_.coversAll() && (!trials_.trains() || hasNarrowVariables(lower(request_.graph, variant.policies))))
        candidate.grade = Grade::Doubtful;
    const PairedFigure loss = verdict.loss.value_or(PairedFigure{});
    const bool isHarmed =
        verdict.safety == Safety::Unsafe ||
        (isRemedy && (looksHarmed(verdict) || verdict.reason == Float32Fails ||
                      loss.own - loss.twin > kRemedyTolerances * verdict.tolerance * std::abs(loss.twin)));
    for (const EventRecord& event : verdict.findings) {
        const FindingKind kind = event.finding.value_or(Finding{}).kind;
        // A far forecast, a near miss that no further seed could test, and a fault of no layer are only doubts.
        const bool isOpen = verdict.openFindings.contains(kind) && !isForecast(kind) &&
                            kind != FindingKind::LowHeadroom && !event.layer.empty();
        if ((isHarmed || isOpen) && !isPortabilityProblem(kind)) fail(event.message, {event.layer});
    }
    if (isHarmed) fail("", {});
    if (isRemedy && first.tightest && first.tightest->second < kRemedyHeadroom)
        fail(fmt::format("But {} has only {:.1f} bits of headroom", first.tightest->first, first.tightest->second),
             {first.tightest->first});
    if (trials_.coversAll()) return;
    for (const Hazard& hazard : hazardsOf(variant)) {
        if (mayStrikeLate(hazard) && hazard.fix) fail(hazard.message, hazard.layers);
    }
}

std::optional<Candidate> RemedySearch::checkRanges(const Variant& variant) {
    if (!rangeCheck_) return std::nullopt;
    if (isCancelled() || elapsedFraction() >= 1) throw Stopped();
    const std::vector<LayerRange> tight = rangeCheck_->findTightLayers(variant.policies, kRemedyHeadroom);
    if (tight.empty()) return std::nullopt;
    const LayerRange& first = tight.front();
    Candidate candidate{.isOutOfRange = true};
    candidate.description =
        fmt::format("at step 1, a value in {} reached {}; {} ends at {}", first.layer, describeMagnitude(first.largest),
                    first.format.name(), describeMagnitude(first.format.largest()));
    if (first.headroom() >= 0)
        candidate.description += fmt::format(", which leaves only {:.1f} bits of headroom", first.headroom());
    for (const LayerRange& range : tight) candidate.blamed.push_back(range.layer);
    return candidate;
}

Candidate RemedySearch::tryOut(const Variant& variant, const Remedies& remedies) {
    constexpr int64_t kSeedsAtFirst = 4;
    const std::vector<Diagnostic> mismatches = lower(request_.graph, variant.policies).dtypeMismatches;
    if (!mismatches.empty())
        return {.description = fmt::format("{} would not get the dtype that it declares", mismatches.front().layer)};
    TrainingConfig training = training_;
    if (remedies.float32Loss) widenLosses(training);
    const Cancelled mustStop = [this] { return isCancelled() || elapsedFraction() >= 1; };
    const bool isRemedy = remedies != Remedies{};
    if (std::optional<Candidate> failed = isRemedy ? checkRanges(variant) : std::nullopt) return std::move(*failed);

    Candidate candidate;
    Trial first;
    for (int64_t seeds = 1;; seeds = std::min(std::max(2 * seeds, kSeedsAtFirst), trials_.maxSeeds())) {
        for (int64_t seed = std::ssize(candidate.runs); seed < seeds; ++seed) {
            if (mustStop()) throw Stopped();
            Trial trial = trials_.run(variant, training, seed, mustStop);
            if (mustStop()) throw Stopped();
            candidate.runs.push_back(trial.evidence);
            if (seed == 0) first = std::move(trial);
        }
        candidate.verdict = judge(candidate.runs);
        if (seeds == trials_.maxSeeds() || !wouldGainFromSeeds(candidate.verdict, isRemedy)) break;
    }
    grade(candidate, first, variant, isRemedy);
    candidate.lowestLossScale = first.lowestLossScale;
    for (const Hazard& hazard : hazardsOf(variant)) {
        if (hazard.serious)
            candidate.ranking.insert(candidate.ranking.end(), hazard.layers.begin(), hazard.layers.end());
    }
    if (first.lastProbe) {
        for (const LayerStatistics* layer : worstFirst(*first.lastProbe)) candidate.ranking.push_back(layer->layer);
    }
    return candidate;
}

const Candidate& RemedySearch::evaluate(const Remedies& remedies) {
    if (const Candidate* const known = find(remedies)) return *known;
    Remedies key = remedies;
    std::ranges::sort(key.layers);
    const Candidate& candidate =
        candidates_.emplace(key, tryOut(remedies.applyTo(request_.variant, model_), remedies)).first->second;
    const std::string share =
        ladder_ && !remedies.layers.empty()
            ? fmt::format(", which leaves {} narrow", describePercent(ladder_->planOf(remedies.layers).narrowShare))
            : "";
    if (request_.progress)
        request_.progress(fmt::format("With {}{}: {}.", remedies.describe(), share, candidate.description),
                          elapsedFraction());
    return candidate;
}

bool RemedySearch::addGeneralRemedy(Remedies& remedies, const Candidate& last) const {
    if (!trials_.trains()) return false;
    const LossScaler scaler(request_.variant.lossScale, model_.scalesByDefault);
    const auto isOfScale = [&](const EventRecord& event) {
        const FindingKind kind = event.finding.value_or(Finding{}).kind;
        return kind == FindingKind::ScaleOverflow ||
               (kind == FindingKind::FrequentSkips && last.verdict.reason != Verdict::Reason::NotFinite);
    };
    const auto adds = [](bool& remedy, bool applies) { return applies && !std::exchange(remedy, true); };
    if (adds(remedies.dynamicScale, hasNarrowRange(model_.policies) && scaler.mode() != LossScaleMode::Dynamic))
        return true;
    if (!remedies.settledScale && std::ranges::any_of(last.verdict.findings, isOfScale)) {
        remedies.settledScale = std::max(last.lowestLossScale, LossScaleSettings{}.minimum);
        return true;
    }
    return adds(remedies.float32Loss, hasNarrowLoss(training_)) ||
           adds(remedies.masterWeights, hasNarrowVariables(model_));
}

// It widens the first layer that is blamed. Unless that overflowed, the next most suspect go with it, twice as many
// each time, since harm that is spread over many layers would otherwise take a trial for each.
void RemedySearch::widen(size_t mostLayers) {
    Remedies remedies;
    for (size_t count = 1;;) {
        const Candidate& last = evaluate(remedies);
        if (last.grade != Grade::Fails) {
            best_ = remedies;
            return;
        }
        if (addGeneralRemedy(remedies, last)) continue;
        const LayerPolicies now = lower(request_.graph, remedies.applyTo(request_.variant, model_).policies).policies;
        std::vector<std::string> suspects = last.blamed;
        suspects.insert(suspects.end(), last.ranking.begin(), last.ranking.end());
        suspects.insert(suspects.end(), narrowLayers_.begin(), narrowLayers_.end());
        std::erase_if(suspects,
                      [&](const std::string& layer) { return !now.contains(layer) || !canBeWidened(now.at(layer)); });
        suspects = distinct(suspects);
        if (suspects.empty()) return;
        const bool isCertain = last.verdict.reason == Verdict::Reason::NotFinite && !last.blamed.empty() &&
                               last.blamed.front() == suspects.front();
        // Under autocast, the layers after a wide one may follow it, so of those that are out of range few are taken.
        constexpr size_t kLayersPerExtra = 8;
        const size_t taken = last.isOutOfRange ? 1 + remedies.layers.size() / kLayersPerExtra
                             : isCertain       ? 1
                                               : std::exchange(count, 2 * count);
        suspects.resize(std::min(taken, suspects.size()));
        remedies.layers.insert(remedies.layers.end(), suspects.begin(), suspects.end());
        if (distinct(remedies.layers).size() > mostLayers) return;
    }
}

// As in delta debugging, it gives back many layers at once, starting with the last to be widened, and finally one by
// one.
void RemedySearch::narrow() {
    Remedies kept = best_.value_or(Remedies{});
    const auto tryInstead = [&](const Remedies& fewer) {
        if (evaluate(fewer).grade >= evaluate(kept).grade) best_ = kept = fewer;
    };
    for (size_t chunk = std::max<size_t>(kept.layers.size() / 2, 1);; chunk = std::max<size_t>(chunk / 2, 1)) {
        const std::vector<std::string> layers = distinct(kept.layers);
        for (size_t end = layers.size(); end > 0; end -= std::min(chunk, end))
            tryInstead(without(kept, std::span(layers).first(end).last(std::min(chunk, end))));
        if (chunk == 1 && distinct(kept.layers).size() == layers.size()) break;
    }
    for (const std::string& layer : distinct(kept.layers)) {
        if (std::ranges::count(kept.layers, layer) < 2) continue;
        Remedies lower = kept;
        lower.layers.erase(std::ranges::find(lower.layers, layer));
        tryInstead(lower);
    }
    // Loss scaling costs nothing, so it stays.
    for (bool Remedies::* const remedy : {&Remedies::masterWeights, &Remedies::float32Loss}) {
        Remedies fewer = kept;
        if (std::exchange(fewer.*remedy, false)) tryInstead(fewer);
    }
}

bool RemedySearch::run() {
    if (evaluate({}).verdict.reason == Verdict::Reason::Float32Fails) return true;
    if (!model_.quantizedLayers.empty()) return climb();
    const auto overflowsAtOnce = [](const EventRecord& event) {
        return event.step == 1 && event.finding && event.finding->kind == FindingKind::ForwardOverflow;
    };
    if (std::ranges::any_of(evaluate({}).verdict.findings, overflowsAtOnce)) rangeCheck_ = trials_.rangeCheck();
    widen();
    if (best_) narrow();
    rangeCheck_.reset();
    return true;
}

bool RemedySearch::passesUnderIdeal() {
    Variant variant = request_.variant;
    variant.policies.framework = Framework::Ideal;
    return tryOut(variant, {}).verdict.safety == Safety::Safe;
}

std::string RemedySearch::evidenceFor(const std::string& layer) const {
    if (evidenceBeyondRecipes_.contains(layer)) return evidenceBeyondRecipes_.at(layer);
    const Remedies chosen = best_.value_or(Remedies{});
    Remedies others = without(chosen, {&layer, 1});
    const bool isByMasterWeights = others == chosen;
    if (isByMasterWeights) others.masterWeights = false;
    if (const Candidate* const candidate = find(others); candidate != nullptr && others != chosen)
        return fmt::format("{}, {}.", isByMasterWeights ? "Without master weights" : "Without this change",
                           candidate->description);
    if (isByMasterWeights) return "It takes the format of an input that was widened.";
    if (const std::optional<std::string> ranked = ladder_ ? ladder_->describe(layer) : std::nullopt) return *ranked;
    for (const auto& [remedies, candidate] : candidates_) {
        if (!candidate.blamed.empty() && candidate.blamed.front() == layer)
            return fmt::format("In an earlier trial, {}.", candidate.description);
    }
    return "The probes ranked it high, and there was no time to try it alone.";
}

}  // namespace mantissa
