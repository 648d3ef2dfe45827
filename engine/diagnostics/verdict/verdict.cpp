#include "engine/diagnostics/verdict/verdict.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/diagnostics/range_forecast.h"
#include "engine/diagnostics/verdict/harm_estimates.h"
#include "engine/diagnostics/verdict/verdict_message.h"

namespace mantissa {
namespace {

using Runs = std::span<const Evidence>;

/// So many seeds must pass before a fault that strikes only now and then is taken not to.
constexpr size_t kSeedsForRareHarm = 8;
FindingKind kindOf(const EventRecord& event) {
    return event.finding.value_or(Finding{}).kind;
}

std::vector<EventRecord> mergedFindings(Runs runs) {
    std::vector<EventRecord> findings;
    std::set<std::pair<FindingKind, std::string>> seen;
    for (const Evidence& run : runs) {
        for (const EventRecord& event : run.findings) {
            if (seen.emplace(kindOf(event), event.layer).second) findings.push_back(event);
        }
    }
    std::ranges::stable_sort(findings, {}, [](const EventRecord& event) { return gravityRankOf(kindOf(event)); });
    return findings;
}

bool isNotFinite(const Evidence& run) {
    return !run.failure.empty() || run.nonFiniteLosses > 0 || (run.scores && !std::isfinite(run.scores->loss)) ||
           (run.isInference && run.onSameWeights && run.onSameWeights->notFinite > 0);
}

/// Without a twin, only an overflow of a narrow format shows that precision is to blame.
bool failsWhereFloat32DoesNot(const Evidence& run) {
    const auto isOfFormat = [](const EventRecord& event) { return event.finding && event.finding->wideningMayCure(); };
    return isNotFinite(run) && !run.twinFailed && (run.hasTwin || std::ranges::any_of(run.findings, isOfFormat));
}

/// Returns the step that a forecast gives, if that is within the steps that the run has still to take.
std::optional<double> stepAhead(const EventRecord& event, const Evidence& run) {
    const std::optional<double> step = event.finding.value_or(Finding{}).value;
    const bool isAhead = isForecast(kindOf(event)) && !run.isComplete && step <= static_cast<double>(run.plannedSteps);
    return isAhead ? step : std::nullopt;
}

bool isAboutToOverflow(const Evidence& run) {
    return std::ranges::any_of(run.findings, [&](const EventRecord& event) {
        const std::optional<double> step = stepAhead(event, run);
        return kindOf(event) == FindingKind::OverflowAhead && step && isWithinForecastHorizon(*step, event.step);
    });
}

/// Whether it ended without a record of its own evidence, as a run that is killed does.
bool wasCutOff(const Evidence& run) {
    return !run.isComplete && run.scores && !run.scores->trivialLoss;
}

/// What stops a layer from learning does harm only as far as float32 goes on learning. So a run that has missed much of
/// the little progress that there was would be harmed if it were longer.
bool mayFallFurtherBehind(const Evidence& run) {
    constexpr double kMissedProgress = 0.25;
    if (!run.isComplete || !run.scores || run.scores->gaps.training.empty()) return true;
    return meanOf(run.scores->gaps.training) > kMissedProgress * std::abs(run.twinProgress);
}

/// Whether float32 beats a trivial predictor by enough that a run which learnt nothing would not pass.
bool hasLearnt(Runs runs, const Verdict& verdict) {
    constexpr double kAccuracyMargin = 0.1;
    double lossGain = 0, accuracyGain = 0;
    for (const Evidence& run : runs) {
        const Scores scores = run.scores.value_or(Scores{});
        if (!scores.trivialLoss || !scores.twinLoss) return false;
        lossGain += *scores.trivialLoss - *scores.twinLoss;
        accuracyGain += scores.twinAccuracy.value_or(0) - scores.trivialAccuracy.value_or(1);
    }
    constexpr double kLargestMargin = 0.02;
    const auto count = static_cast<double>(runs.size());
    const PairedFigure loss = verdict.loss.value_or(PairedFigure{});
    return lossGain / count > std::min(loss.allowed, kLargestMargin * std::abs(loss.twin)) ||
           accuracyGain / count > kAccuracyMargin;
}

/// Decides the reason for a verdict whose figures and findings have been filled in.
class Judge {
public:
    Judge(Runs runs, const Verdict& verdict) : runs_(runs), verdict_(verdict) {}

    Verdict::Reason reason() const {
        using enum Verdict::Reason;
        if (any(failsWhereFloat32DoesNot)) return NotFinite;
        if (any(&Evidence::twinFailed)) return Float32Fails;
        if (any(isAboutToOverflow)) return OverflowAhead;
        if (isHarm(verdict_.loss) || isHarm(verdict_.accuracy) || isHarm(verdict_.outputLoss) || isEachHarmed())
            return Harm;
        if (answersChange()) return AnswersChange;
        if (!std::ranges::all_of(runs_, &Evidence::hasTwin)) return NoTwin;
        const bool isInference = runs_.front().isInference;
        if (isInference ? !verdict_.answers : !verdict_.loss) return NoScores;
        if (!isInference && !hasLearnt(runs_, verdict_)) return any(wasCutOff) ? NoScores : NothingLearnt;
        if (any([](const Evidence& run) { return run.twinProgressSinceBest > 0; })) return StoppedEarly;
        if (std::ranges::any_of(verdict_.findings, [this](const EventRecord& each) { return isOpen(each); }))
            return OpenFinding;
        if (any(&Evidence::hasUnmeasuredRange)) return UnmeasuredRange;
        if (!isWithinTolerance(verdict_.loss) || !isWithinTolerance(verdict_.accuracy) || looksHarmed(verdict_))
            return Chance;
        return std::ranges::all_of(runs_, &Evidence::isComplete) ? WithinTolerance : Unfinished;
    }

    /// Whether results that show no harm still leave the finding unanswered.
    bool isOpen(const EventRecord& event) const {
        using enum FindingKind;
        constexpr double kRuinousUpdate = 1000;  // In usual updates.
        const FindingKind kind = kindOf(event);
        // A gradient that overflows costs its step and no more, and the results show what that did.
        if (explainsASkip(kind)) return kind != BackwardOverflow;
        if (kind == RuinedStatistics || kind == BackendFault) return true;
        if (kind == SlotUnderflow)
            return runs_.size() < kSeedsForRareHarm && event.finding.value_or(Finding{}).value >= kRuinousUpdate;
        if (isForecast(kind)) return any([&](const Evidence& run) { return stepAhead(event, run).has_value(); });
        if (kind == LowHeadroom) return runs_.size() < kSeedsForSpread && !runs_.front().isInference;
        if (kind != LostUpdates && kind != GradientUnderflow) return false;
        return any(mayFallFurtherBehind);
    }

private:
    template <class Predicate>
    bool any(const Predicate& holds) const {
        return std::ranges::any_of(runs_, holds);
    }

    /// A known mechanism makes chance the less likely explanation, and so does a loss that has doubled. Then a smaller
    /// margin over chance is enough.
    bool isHarm(const std::optional<PairedFigure>& figure) const {
        if (!figure || !figure->harm || !(figure->harm->estimate > figure->allowed) || !looksHarmed(verdict_))
            return false;
        const bool hasMechanism = std::ranges::any_of(verdict_.findings, [](const EventRecord& event) {
            return gravityRankOf(kindOf(event)) < gravityRankOf(FindingKind::RoundingError);
        });
        constexpr double kGrossTolerances = 50, kSmallerMargin = 1.5;
        const bool isGross =
            figure->harm->estimate > std::max(kGrossTolerances * figure->allowed, std::abs(figure->twin));
        return figure->harm->low > 0 ||
               ((hasMechanism || isGross) &&
                figure->harm->estimate > figure->allowed + kSmallerMargin * figure->harm->standardError);
    }

    /// Harm that varies a hundredfold between seeds has a wide interval, though each seed shows it.
    bool isEachHarmed() const {
        return runs_.size() > 1 && std::ranges::all_of(runs_, [this](const Evidence& run) {
                   return judge(run, verdict_.tolerance).reason == Verdict::Reason::Harm;
               });
    }

    bool answersChange() const {
        if (!verdict_.answers) return false;
        const AnswerDivergence& answers = *verdict_.answers;
        const double tolerance = verdict_.tolerance, changed = answers.clearChanges;
        if (changed - 2 * std::sqrt(changed * (1 - changed) / static_cast<double>(answers.answers)) > tolerance)
            return true;
        // The square of a relative error is what it adds to a mean squared error, in units of a trivial predictor's.
        return runs_.front().isInference &&
               (answers.probabilityMoved > tolerance ||
                std::pow(answers.relativeError.value_or(0), 2) > kTrivialLossFraction * tolerance);
    }

    static bool isWithinTolerance(const std::optional<PairedFigure>& figure) {
        return !figure || (figure->harm && figure->harm->high <= figure->allowed);
    }

    Runs runs_;
    const Verdict& verdict_;
};

Difference differenceOf(const Verdict& verdict, Runs runs) {
    if (verdict.reason == Verdict::Reason::NotFinite || verdict.reason == Verdict::Reason::Harm)
        return Difference::Worse;
    if (!verdict.loss || verdict.reason == Verdict::Reason::Float32Fails) return Difference::Unknown;
    bool isWorse = false, isBetter = false, isSmall = hasLearnt(runs, verdict);
    for (const std::optional<PairedFigure>& figure : {verdict.loss, verdict.accuracy}) {
        if (!figure) continue;
        if (!figure->harm) return Difference::Unknown;
        isWorse |= figure->harm->low > 0;
        isBetter |= figure->harm->high < 0;
        isSmall &= std::max(figure->harm->high, -figure->harm->low) <= figure->allowed;
    }
    if (runs.size() >= kSeedsForSpread && (isWorse || isBetter))
        return isWorse ? Difference::Worse : Difference::Better;
    return isSmall ? Difference::NoDifferent : Difference::Unknown;
}

/// Returns about how many seeds would bring each interval to one side of the tolerance, or away from zero.
int64_t seedsToSettle(const Verdict& verdict, size_t seeds) {
    constexpr double kMaxSeeds = 1000, kStandardErrors = 2.5;
    auto needed = static_cast<double>(std::max(kSeedsForSpread + 1, 2 * seeds));
    for (const std::optional<PairedFigure>& figure : {verdict.loss, verdict.accuracy, verdict.outputLoss}) {
        if (!figure || !figure->harm || figure->harm->high <= figure->allowed) continue;
        const double harm = std::max(0.0, figure->harm->estimate);
        const double margin = harm > figure->allowed ? harm : std::max(figure->allowed - harm, figure->allowed / 2);
        needed = std::fmax(
            needed, static_cast<double>(seeds) * std::pow(kStandardErrors * figure->harm->standardError / margin, 2));
    }
    return static_cast<int64_t>(std::ceil(std::min(needed, kMaxSeeds)));
}

/// Whether a finding is worth the user's attention, given the verdict's reason and figures.
bool isRelevant(const EventRecord& event, const Verdict& verdict, const Judge& rules) {
    using enum Verdict::Reason;
    const FindingKind kind = kindOf(event);
    if (rules.isOpen(event) || isPortabilityProblem(kind)) return true;
    // An overflow soon after the run's end is worth knowing of too.
    if (isForecast(kind))
        return kind == FindingKind::OverflowAhead &&
               isWithinForecastHorizon(event.finding.value_or(Finding{}).value.value_or(0), event.step);
    if (explainsHarm(kind))
        return verdict.reason == AnswersChange || looksHarmed(verdict) ||
               (verdict.reason == NotFinite && kind != FindingKind::RoundingError);
    const bool hasRuledHarmOut = verdict.reason > NothingLearnt && !looksHarmed(verdict);
    return !hasRuledHarmOut;
}

/// Puts first the findings that decided the verdict.
std::vector<EventRecord> relevantFindings(const Verdict& verdict, const Judge& rules) {
    std::vector<EventRecord> kept;
    std::ranges::copy_if(verdict.findings, std::back_inserter(kept),
                         [&](const EventRecord& event) { return isRelevant(event, verdict, rules); });
    std::ranges::stable_partition(kept, [&](const EventRecord& event) {
        if (verdict.reason == Verdict::Reason::OverflowAhead) return kindOf(event) == FindingKind::OverflowAhead;
        return verdict.reason != Verdict::Reason::OpenFinding || rules.isOpen(event);
    });
    return kept;
}

}  // namespace

const EventRecord* Verdict::worstLayerFinding() const {
    const auto found = std::ranges::find_if(findings, [](const EventRecord& event) {
        return !event.layer.empty() && !isPortabilityProblem(kindOf(event));
    });
    return found == findings.end() || safety == Safety::Safe ? nullptr : &*found;
}

bool looksHarmed(const Verdict& verdict) {
    return (verdict.loss && verdict.loss->exceedsTolerance()) ||
           (verdict.outputLoss && verdict.outputLoss->exceedsTolerance()) ||
           (verdict.accuracy && verdict.accuracy->twin - verdict.accuracy->own > verdict.accuracy->allowed) ||
           (verdict.answers && verdict.answers->clearChanges > verdict.tolerance);
}

Verdict judge(Runs runs, std::optional<double> tolerance) {
    Verdict verdict{.tolerance = tolerance.value_or(runs.front().tolerance)};
    estimateHarm(runs, verdict);
    verdict.findings = mergedFindings(runs);

    const Judge rules(runs, verdict);
    verdict.reason = rules.reason();
    verdict.safety = verdict.reason <= Verdict::Reason::AnswersChange    ? Safety::Unsafe
                     : verdict.reason < Verdict::Reason::WithinTolerance ? Safety::Inconclusive
                                                                         : Safety::Safe;
    verdict.difference = differenceOf(verdict, runs);
    if (verdict.reason == Verdict::Reason::Chance) verdict.seedsNeeded = seedsToSettle(verdict, runs.size());
    verdict.findings = relevantFindings(verdict, rules);
    for (const EventRecord& event : verdict.findings) {
        if (rules.isOpen(event)) verdict.openFindings.insert(kindOf(event));
    }
    verdict.message = composeMessage(verdict, runs);
    verdict.brief = composeBrief(verdict, runs);
    return verdict;
}

}  // namespace mantissa
