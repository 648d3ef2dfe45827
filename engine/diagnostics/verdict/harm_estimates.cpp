#include "engine/diagnostics/verdict/harm_estimates.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mantissa {
namespace {

// The constants in this file make the interval of a single run cover the mean of many seeds as often as it claims.
// `bench/verdict_coverage.py` measures that.

/// GapNoise is itself a rough estimate, worth about a sample with this many degrees of freedom.
constexpr int kNoiseDegreesOfFreedom = 4;

/// Returns the inverse-variance weighted mean of the two gaps. The training gap is less noisy, but misses harm that
/// shows only in inference, so its variance is raised when it disagrees with the validation gap.
Estimate poolGaps(const Estimate& validation, const Estimate& training, double noiseOverRows) {
    constexpr double kConsistent = 2.5;  // In standard errors.
    const double disagreement = training.value - validation.value,
                 validationVariance = std::pow(validation.standardError, 2);
    const double trainingVariance = std::max(std::pow(std::hypot(training.standardError, noiseOverRows / 2), 2),
                                             std::pow(disagreement / kConsistent, 2) - validationVariance);
    if (validationVariance == 0) return validation;
    const double weight = validationVariance / (validationVariance + trainingVariance), shift = weight * disagreement;
    return {validation.value + shift, std::hypot(std::sqrt(weight * trainingVariance), shift / 3)};
}

/// Whether float32 makes a nudge grow, and by enough to account for the run's divergence.
bool isChaotic(const Evidence& run) {
    constexpr double kLeastGrowth = 1.5, kMaxDivergencePerDrift = 20;
    return run.drift && run.drift->nudged > kLeastGrowth * kNudge &&
           run.drift->divergence < kMaxDivergencePerDrift * run.drift->nudged;
}

/// A run and its twin may converge to different minima, and averaging over steps does not remove that. Returns the
/// standard error that this adds. In chaotic training, it keeps zero within the interval of any gap under about 14%.
double betweenSeedError(double harm, double twinLoss, bool isChaotic) {
    constexpr double kMaxFractionOfLoss = 0.05;
    return std::max(std::abs(harm) / 4,
                    isChaotic ? std::min(std::abs(harm) / 2, kMaxFractionOfLoss * std::abs(twinLoss)) : 0);
}

Estimate estimateLossHarm(double gap, const Scores& scores, const GapNoise& noise, bool isChaotic) {
    const LateGaps& gaps = scores.gaps;
    // Three validations show their own scatter, and the noise of steps and rows is then only a floor for it. Chaotic
    // runs differ between seeds by more than their validations show.
    const double share = gaps.loss.size() < 3 || isChaotic ? 1 : 0.5;
    const double deviation = std::max(share * std::hypot(noise.overSteps, noise.overRows), noise.nudged);
    Estimate harm = gaps.loss.empty() ? Estimate{gap, deviation} : estimateEndOf(gaps.loss, deviation);
    // A stretch's mean belongs to its middle, which is half a stretch before its end.
    if (!gaps.training.empty()) harm = poolGaps(harm, estimateEndOf(gaps.training, 0, 0.5), noise.overRows);
    const double betweenSeeds = betweenSeedError(harm.value, scores.twinLoss.value_or(0), isChaotic);
    return {harm.value, std::max(std::hypot(harm.standardError, betweenSeeds), noise.nudged / 2)};
}

Estimate estimateAccuracyHarm(double gap, const LateGaps& gaps, const GapNoise& noise) {
    if (gaps.accuracy.size() < 3) return {gap, noise.ofAccuracy};
    const Estimate harm = estimateEndOf(gaps.accuracy);
    return {harm.value, std::hypot(harm.standardError, noise.ofAccuracy / 2)};
}

/// `singles` has an estimate from each run that can give one.
std::optional<Interval> intervalOfHarm(const std::vector<double>& harms, const std::vector<Estimate>& singles) {
    constexpr double kLuck = 1.5;
    const double spread = standardDeviationOf(harms);
    if (harms.size() >= kSeedsForSpread && spread > 0) return intervalOfMean(harms);
    if (singles.size() < harms.size())
        return spread > 0 || (harms.front() == 0 && harms.size() > 1) ? std::optional(intervalOfMean(harms))
                                                                      : std::nullopt;
    double mean = 0, error = 0;
    for (const Estimate& single : singles) {
        mean += single.value / static_cast<double>(singles.size());
        error += single.standardError / static_cast<double>(singles.size());
    }
    // Seeds that all give the same result, as when nothing is random, count as one.
    if (spread > 0) error = std::max(error, spread) / std::sqrt(harms.size());
    // Rounding is not expected to help, so a run that beats its twin shows how much chance can do.
    const double luck = -kLuck * mean / studentTCriticalValue(0.95, kNoiseDegreesOfFreedom);
    return Interval::around(mean, std::max(error, luck), kNoiseDegreesOfFreedom);
}

double allowedLoss(double tolerance, double twinLoss, double trivialLoss) {
    constexpr double kLargestFloor = 0.001;
    return std::fmax(tolerance * std::abs(twinLoss),
                     std::min(kLargestFloor, kTrivialLossFraction * tolerance) * std::abs(trivialLoss));
}

/// Sets the verdict's `outputLoss` and `output`.
void pairWorstOutput(std::span<const Evidence> runs, Verdict& verdict) {
    // Only the rows tell of an output's own noise. The steps would tell of about twice as much again.
    constexpr double kUnseenNoise = 3;
    const auto outputsOf = [](const Evidence& run) { return run.scores.value_or(Scores{}).outputs; };
    const auto excessOf = [](const PairedFigure& figure) { return (figure.own - figure.twin) / figure.allowed; };
    for (const OutputScores& first : outputsOf(runs.front())) {
        std::vector<double> own, twin, harms;
        std::vector<Estimate> singles;
        for (const Evidence& run : runs) {
            for (const OutputScores& scores : outputsOf(run)) {
                if (scores.output != first.output) continue;
                harms.push_back(own.emplace_back(scores.loss) - twin.emplace_back(scores.twinLoss));
                singles.push_back({harms.back(), kUnseenNoise * scores.noise});
            }
        }
        const PairedFigure figure{meanOf(own), meanOf(twin), intervalOfHarm(harms, singles),
                                  allowedLoss(verdict.tolerance, meanOf(twin), first.trivialLoss)};
        if (verdict.outputLoss && !(excessOf(figure) > excessOf(*verdict.outputLoss))) continue;
        verdict.outputLoss = figure;
        verdict.output = first.output;
    }
}

std::optional<PairedFigure> pairLosses(std::span<const Evidence> runs, double tolerance) {
    std::vector<double> own, twin, harms;
    std::vector<Estimate> singles;
    double trivial = 0;
    for (const Evidence& run : runs) {
        if (!run.scores || !run.scores->twinLoss || !std::isfinite(run.scores->loss - *run.scores->twinLoss)) return {};
        harms.push_back(own.emplace_back(run.scores->loss) - twin.emplace_back(*run.scores->twinLoss));
        if (run.scores->noise)
            singles.push_back(estimateLossHarm(harms.back(), *run.scores, *run.scores->noise, isChaotic(run)));
        trivial += run.scores->trivialLoss.value_or(0) / static_cast<double>(runs.size());
    }
    return PairedFigure{meanOf(own), meanOf(twin), intervalOfHarm(harms, singles),
                        allowedLoss(tolerance, meanOf(twin), trivial)};
}

std::optional<PairedFigure> pairAccuracies(std::span<const Evidence> runs, double tolerance) {
    std::vector<double> own, twin, harms;
    std::vector<Estimate> singles;
    for (const Evidence& run : runs) {
        if (!run.scores || !run.scores->accuracy || !run.scores->twinAccuracy) return {};
        harms.push_back(twin.emplace_back(*run.scores->twinAccuracy) - own.emplace_back(*run.scores->accuracy));
        if (run.scores->noise)
            singles.push_back(estimateAccuracyHarm(harms.back(), run.scores->gaps, *run.scores->noise));
    }
    return PairedFigure{meanOf(own), meanOf(twin), intervalOfHarm(harms, singles), tolerance};
}

/// Returns the first run's figures, with the changed answers of all the runs.
std::optional<AnswerDivergence> poolAnswers(std::span<const Evidence> runs) {
    std::optional<AnswerDivergence> pooled;
    for (const Evidence& run : runs) {
        if (!run.onSameWeights || run.onSameWeights->answers == 0) continue;
        if (!pooled) {
            pooled = run.onSameWeights;
            continue;
        }
        pooled->answers += run.onSameWeights->answers;
        pooled->clearChanges += (run.onSameWeights->clearChanges - pooled->clearChanges) *
                                static_cast<double>(run.onSameWeights->answers) / static_cast<double>(pooled->answers);
    }
    return pooled;
}

}  // namespace

void estimateHarm(std::span<const Evidence> runs, Verdict& verdict) {
    verdict.answers = poolAnswers(runs);
    verdict.loss = pairLosses(runs, verdict.tolerance);
    if (!verdict.loss) return;
    verdict.accuracy = pairAccuracies(runs, verdict.tolerance);
    pairWorstOutput(runs, verdict);
}

}  // namespace mantissa
