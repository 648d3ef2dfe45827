#include "engine/training/assessor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "engine/diagnostics/optimizer_risks.h"
#include "engine/diagnostics/silent_harm.h"
#include "engine/diagnostics/skip_cause.h"
#include "engine/diagnostics/verdict/answers.h"
#include "engine/diagnostics/verdict/verdict.h"
#include "engine/training/harm_search.h"

namespace mantissa {
namespace {

/// Offers some batches of the first epoch as validation data, for a run that holds nothing out.
class TrainingRows final : public BatchSource {
public:
    /// The batches are spread over the epoch, in case its rows are sorted, unless they must follow each other.
    TrainingRows(BatchSource& source, int64_t batches, bool areConsecutive)
        : source_(source),
          batches_(std::min(batches, source.stepsPerEpoch())),
          stride_(areConsecutive ? 1 : source.stepsPerEpoch() / batches_) {}

    int64_t stepsPerEpoch() const override { return source_.stepsPerEpoch(); }
    Batch training(int64_t step) override { return source_.training(step); }
    int64_t validationBatches() const override { return batches_; }
    Batch validation(int64_t index) const override { return source_.training(1 + index * stride_); }
    std::string describeRow(int64_t row, bool /*heldOut*/) const override { return source_.describeRow(row, false); }

private:
    BatchSource& source_;
    int64_t batches_, stride_;
};

std::optional<double> accuracyIn(const std::vector<Metric>& metrics) {
    const auto found = std::ranges::find(metrics, MetricKind::Accuracy, &Metric::kind);
    return found == metrics.end() ? std::nullopt : std::optional(found->value);
}

/// Returns the standard error of the mean gap between two trainers' scores, from how it varies between batches.
template <class Score>
double standardErrorOfGap(const ValidationDetails& own, const ValidationDetails& twin, const Score& score) {
    const size_t count = std::min(own.batches.size(), twin.batches.size());
    double rows = 0, mean = 0, squares = 0;
    for (size_t i = 0; i < count; ++i) {
        rows += own.batches[i].rows;
        mean += own.batches[i].rows * (std::invoke(score, own.batches[i]) - std::invoke(score, twin.batches[i]));
    }
    for (size_t i = 0; i < count; ++i)
        squares += own.batches[i].rows *
                   std::pow(std::invoke(score, own.batches[i]) - std::invoke(score, twin.batches[i]) - mean / rows, 2);
    return count < 2 ? 0 : std::sqrt(squares / static_cast<double>(count - 1) / rows);
}

template <class Score>
double meanOverRows(std::span<const ValidationDetails::BatchScore> batches, const Score& score) {
    double rows = 0, sum = 0;
    for (const ValidationDetails::BatchScore& batch : batches) {
        rows += batch.rows;
        sum += batch.rows * std::invoke(score, batch);
    }
    return sum / rows;
}

/// If all the answers were kept, this goes by those that only one trainer got right, as McNemar's test does.
double standardErrorOfAccuracy(const ValidationDetails& own, const ValidationDetails& twin) {
    const PredictionsRecord &ours = own.predictions, &theirs = twin.predictions;
    double rows = 0, discordant = 0;
    for (const ValidationDetails::BatchScore& batch : own.batches) rows += batch.rows;
    if (!ours.areClasses || static_cast<double>(ours.examples.size()) < rows || ours.own.size() != theirs.own.size() ||
        ours.own.size() != ours.targets.size())
        return standardErrorOfGap(own, twin, &ValidationDetails::BatchScore::accuracy);
    for (size_t i = 0; i < ours.own.size(); ++i)
        discordant += (ours.own[i] == ours.targets[i]) != (theirs.own[i] == ours.targets[i]) ? 1 : 0;
    return std::sqrt(discordant) / static_cast<double>(ours.own.size());
}

}  // namespace

void Assessor::setFirstBatch(const Batch& first) {
    if (source_.validationBatches() == 0 && group_.twin.exists()) fixedBatch_ = first;
}

bool Assessor::comparesAnswersAfter(int64_t step) {
    constexpr int64_t kShortestInterval = 64, kTimesPerDoubling = 8;
    const auto doubling = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(step)));
    return step % std::max(kShortestInterval, doubling / kTimesPerDoubling) == 0;
}

void Assessor::compareAnswers(size_t variant, StepRecord& record) {
    if (!fixedBatch_) fixedBatch_ = source_.validation(0);
    Runner& runner = group_.runs[variant].trainer->runner();
    AnswerMeter meter(answerKindsOf(runner.task().objectives));
    const Answers own = Answers::of(runner, Mode::Evaluate, *fixedBatch_);
    meter.add(own, Answers::of(group_.twin.trainer->runner(), Mode::Evaluate, *fixedBatch_));
    const AnswerDivergence result = meter.result();
    record.agreement = result.agreement;
    record.answerError = result.agreement ? result.kl : result.relativeError;
}

Assessor::Validated Assessor::validateOn(Trainer& trainer, const BatchSource& rows, const RunControl& control) {
    Validated result{.details = {.keepsTargets = !trivial_}};
    result.metrics = validate(trainer, rows, control, &result.details);
    if (result.metrics.empty() || result.details.targets.empty()) return result;
    const Runner& runner = trainer.runner();
    TrivialScore trivial{std::move(result.details.targets)};
    for (size_t i = 0; const Objective& objective : runner.task().objectives) {
        // A loss that cannot be given a constant leaves the verdict open, and is no reason to end the run.
        math::RowScore score{.loss = NAN};
        const std::vector<TargetBatch>& targets = trivial.targets[i++];
        whyRefused([&] { score = scoreTrivialPredictor(objective, targets, runner.policies().framework, arena_); });
        trivial.losses.push_back(objective.weight * score.loss);
        if (objective.loss.isClassification() && !trivial.accuracy) trivial.accuracy = score.accuracy;
    }
    trivial_ = std::move(trivial);
    return result;
}

Assessor::Validated Assessor::validateTwin(const RunControl& control) {
    return group_.twin.isTraining() ? validateOn(*group_.twin.trainer, source_, control) : Validated{};
}

Assessor::Validated Assessor::validateAveraged(Trainer& trainer, const BatchSource& rows) {
    if (!trainer.runner().task().optimizer.averaging.isOn) return validateOn(trainer, rows, RunControl());
    const Trainer::Snapshot before = trainer.snapshot();
    trainer.adoptAverages();
    Validated result = validateOn(trainer, rows, RunControl());
    trainer.restore(before);
    return result;
}

std::vector<OutputScores> Assessor::scoreOutputs(const Validated& own, const Validated& twin) const {
    constexpr double kNotablePenalty = 0.1;  // As a fraction of the total.
    const std::vector<Objective>& objectives = group_.twin.trainer->runner().task().objectives;
    const double total = twin.metrics.front().value,
                 penalty = total - meanOverRows(twin.details.batches, &ValidationDetails::BatchScore::loss);
    std::vector<OutputScores> outputs;
    if (!trivial_ || (objectives.size() == 1 && penalty <= kNotablePenalty * std::abs(total))) return outputs;
    for (size_t i = 0; i < objectives.size(); ++i) {
        if (objectives[i].weight == 0) continue;
        const auto lossOf = [i](const ValidationDetails::BatchScore& batch) { return batch.losses[i]; };
        outputs.push_back({objectives[i].output, meanOverRows(own.details.batches, lossOf),
                           meanOverRows(twin.details.batches, lossOf), trivial_->losses[i] / objectives[i].weight,
                           standardErrorOfGap(own.details, twin.details, lossOf)});
    }
    return outputs;
}

Scores Assessor::makeScores(int64_t step, const Validated& own, const Validated& twin) const {
    using BatchScore = ValidationDetails::BatchScore;
    Scores scores{.step = step,
                  .isHeldOut = source_.validationBatches() > 0,
                  .loss = own.metrics.front().value,
                  .accuracy = accuracyIn(own.metrics)};
    if (twin.metrics.empty()) return scores;
    scores.twinLoss = twin.metrics.front().value;
    scores.twinAccuracy = accuracyIn(twin.metrics);
    scores.noise = {.overRows = standardErrorOfGap(own.details, twin.details, &BatchScore::loss),
                    .ofAccuracy = standardErrorOfAccuracy(own.details, twin.details)};
    if (!trivial_) return scores;
    scores.outputs = scoreOutputs(own, twin);
    const double trivialLoss = std::accumulate(trivial_->losses.begin(), trivial_->losses.end(), 0.0);
    if (!std::isfinite(trivialLoss)) return scores;
    // The trivial predictor saw only some of the batches, and has no regularizers. So it is placed by its distance from
    // the twin on those batches.
    const double twinLoss =
        meanOverRows(std::span(twin.details.batches).first(trivial_->targets.front().size()), &BatchScore::loss);
    scores.trivialLoss = *scores.twinLoss + trivialLoss - twinLoss;
    scores.trivialAccuracy = trivial_->accuracy;
    return scores;
}

void Assessor::addValidation(size_t variant, int64_t step, const Validated& own, const Validated& twin) {
    if (!own.metrics.empty())
        group_.runs[variant].evidence.add(makeScores(step, own, group_.hasTwin(variant) ? twin : Validated{}));
}

void Assessor::tryTwinsMean(size_t variant, const Answers& twin) {
    std::vector<Scores>& recent = group_.runs[variant].evidence.recentScores;
    if (!trivial_ || recent.empty() || !recent.back().trivialLoss) return;
    const Runner& runner = group_.twin.trainer->runner();
    double gain = 0;
    for (size_t i = 0; const Objective& objective : runner.task().objectives) {
        const math::RowScore score = scoreMeanPrediction(objective, trivial_->targets[i], twin.predictions[i],
                                                         runner.policies().framework, arena_);
        gain += std::fmax(0, trivial_->losses[i++] - objective.weight * score.loss);
    }
    recent.back().trivialLoss = recent.back().trivialLoss.value_or(0) - gain;
}

void Assessor::compareFinalAnswers(size_t variant, const BatchSource& rows) {
    constexpr int64_t kStepsPerBatch = 128, kMaxBatches = 32;
    LiveRun& run = group_.runs[variant];
    Runner& runner = run.trainer->runner();
    AnswerMeter fromTwin(answerKindsOf(runner.task().objectives)), onSameWeights = fromTwin;
    // A few batches are enough to show that no answer changes. If some do, it takes more to tell how many.
    const auto isEnough = [&](int64_t batches) {
        return batches > run.totals.steps / kStepsPerBatch && onSameWeights.result().clearChanges == 0;
    };
    for (int64_t index = 0; index < std::min(rows.validationBatches(), kMaxBatches) && !isEnough(index); ++index) {
        const Batch batch = rows.validation(index);
        const Answers own = Answers::of(runner, Mode::Evaluate, batch);
        const Answers twin = Answers::of(group_.twin.trainer->runner(), Mode::Evaluate, batch);
        fromTwin.add(own, twin);
        if (index == 0) tryTwinsMean(variant, twin);
        onSameWeights.add(own, Answers::of(runner, Mode::BaselineValidation, batch));
    }
    run.evidence.gathered.fromTwin = fromTwin.result();
    run.evidence.gathered.onSameWeights = onSameWeights.result();
}

std::vector<EventRecord> Assessor::assess(size_t variant, bool mayProbe) {
    constexpr int64_t kStepsPerScoredBatch = 16, kFewestScoredBatches = 4, kMostScoredBatches = 64;
    LiveRun& run = group_.runs[variant];
    Trainer& trainer = *run.trainer;
    const int64_t step = run.totals.steps;
    if (!group_.isTwinTraining(variant)) return {};
    const TrainingRows trainingRows(source_,
                                    std::clamp(step / kStepsPerScoredBatch, kFewestScoredBatches, kMostScoredBatches),
                                    !trainer.runner().carriedStates().empty());
    const bool isHeldOut = source_.validationBatches() > 0;
    const BatchSource& rows = isHeldOut ? static_cast<const BatchSource&>(source_) : trainingRows;

    std::vector<Cause> causes;
    // The last validation came before the weights' averages took their place, and those are what the user gets.
    if (!isHeldOut || (trainer.runner().task().optimizer.averaging.isOn && !run.hasRestoredBest)) {
        if (!isHeldOut) trivial_.reset();  // Another variant may have ended sooner, and been scored on other rows.
        const Validated twin = validateAveraged(*group_.twin.trainer, rows),
                        own = validateOn(trainer, rows, RunControl());
        run.evidence.recentScores.clear();  // Those were of other weights.
        addValidation(variant, step, own, twin);
        if (own.details.cause) causes.push_back(*own.details.cause);
    }
    if (group_.nudgesAt(step) && !run.evidence.recentScores.empty()) {
        Scores& scores = run.evidence.recentScores.back();
        const double loss = validateAveraged(*group_.nudged.trainer, rows).metrics.front().value;
        if (scores.noise && scores.twinLoss) scores.noise->nudged = std::abs(loss - *scores.twinLoss);
    }
    compareFinalAnswers(variant, rows);
    if (const auto bad = run.evidence.firstNonFiniteLoss; bad && run.evidence.gathered.findings.empty()) {
        if (auto cause = findCauseInValidation(trainer.runner(), source_.training(*bad))) causes.push_back(*cause);
    }
    if (const Verdict verdict = judge(evidenceOf(variant, true)); mayProbe && looksHarmed(verdict)) {
        run.evidence.worstLayer.reset();
        if (auto cause = hiddenUpdates_.findIn(trainer.runner())) causes.push_back(std::move(*cause));
        std::ranges::move(searchForHarm(run, *group_.twin.trainer, source_, rows.validation(0), arena_),
                          std::back_inserter(causes));
    }

    const std::vector<EventRecord> events = addCauses(run.evidence, std::move(causes), step);
    return judge(evidenceOf(variant, true)).safety == Safety::Unsafe ? events : std::vector<EventRecord>{};
}

Evidence Assessor::evidenceOf(size_t variant, bool isComplete) const {
    const LiveRun& run = group_.runs[variant];
    const Runner& runner = run.trainer->runner();
    Evidence evidence = run.evidence.snapshot();
    evidence.framework = runner.policies().framework;
    evidence.tolerance = tolerance_;
    evidence.steps = run.totals.steps;
    evidence.plannedSteps = plannedSteps_;
    evidence.isComplete = isComplete;
    if (!isComplete || run.totals.steps == plannedSteps_) evidence.twinProgressSinceBest = 0;
    evidence.hasTwin = group_.hasTwin(variant);
    evidence.twinFailed |= evidence.hasTwin && group_.twin.hasFailed;
    evidence.hasUnmeasuredRange = !run.evidence.wasProbed && hasNarrowRange(runner.layerPolicies());
    for (const Cause& risk : findOptimizerRisks(runner)) evidence.findings.push_back(harmEvent(risk, 0));
    return evidence;
}

}  // namespace mantissa
