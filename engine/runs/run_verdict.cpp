#include "engine/runs/run_verdict.h"

#include <algorithm>
#include <span>

#include "engine/diagnostics/verdict/evidence_log.h"
#include "engine/project/training_config.h"

namespace mantissa {

Scores scoresIn(const ValidationRecord& validation) {
    const Metric &loss = validation.metrics.front(), &headline = headlineMetric(validation);
    Scores scores{.step = validation.step, .loss = loss.value, .twinLoss = loss.twin};
    if (headline.kind == MetricKind::Accuracy)
        std::tie(scores.accuracy, scores.twinAccuracy) = std::pair(headline.value, headline.twin);
    return scores;
}

std::optional<Scores> scoresIn(std::span<const StepRecord> steps) {
    std::vector<double> own, twin;
    for (const StepRecord& step : steps.last((steps.size() + 9) / 10)) {
        if (step.skipped) continue;
        own.push_back(step.loss);
        if (step.twinLoss) twin.push_back(*step.twinLoss);
    }
    if (own.empty()) return std::nullopt;
    return Scores{steps.back().step, false, meanOf(own), twin.empty() ? std::nullopt : std::optional(meanOf(twin))};
}

Evidence evidenceOf(const RunLog& run) {
    if (run.totals.evidence) return *run.totals.evidence;
    EvidenceLog log;
    auto event = run.events.begin();
    for (const StepRecord& step : run.steps) {
        for (; event != run.events.end() && event->step < step.step; ++event) log.add(*event);
        log.add(step);
    }
    for (; event != run.events.end(); ++event) log.add(*event);
    const bool hasEnded = run.totals.status == RunStatus::Finished;
    if (const auto scores = !run.validations.empty() ? scoresIn(run.validations.back())
                            : hasEnded               ? scoresIn(run.steps)
                                                     : std::nullopt)
        log.add(*scores);

    Evidence evidence = log.snapshot();
    evidence.framework = run.info.policy.framework;
    evidence.tolerance = kDefaultTolerance;
    evidence.steps = run.totals.steps;
    evidence.plannedSteps = run.info.plannedSteps;
    evidence.isComplete = hasEnded;
    evidence.hasTwin = run.info.hasTwin;
    evidence.isWatched = run.info.isWatched();
    evidence.twinFailed |= std::ranges::count(run.events, EventType::TwinFailure, &EventRecord::type) > 0;
    if (run.totals.status == RunStatus::Failed && run.totals.skippedSteps > 0) evidence.failure = run.totals.reason;
    return evidence;
}

}  // namespace mantissa
