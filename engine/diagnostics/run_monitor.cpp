#include "engine/diagnostics/run_monitor.h"

#include <algorithm>

#include "engine/model/frameworks/framework_rules.h"

namespace mantissa {
namespace {

const char* describe(StepOutcome outcome) {
    switch (outcome) {
        case StepOutcome::Applied: return "was applied";
        case StepOutcome::Skipped: return "skipped";
        case StepOutcome::SkippedAtFloor: return "ended the run, with the loss scale at its minimum";
        case StepOutcome::SkippedAtInfinity: return "ended the run, as Keras would skip every step from here on";
        case StepOutcome::TooManySkips: return "ended the run, after too many skips in a row";
        case StepOutcome::UpdateOverflowed: return "ended the run, as its update is not finite at any loss scale";
        case StepOutcome::NotSkipped: return "ended the run, as Keras skips no step under a fixed loss scale";
        case StepOutcome::NotFinite: break;
    }
    return "ended the run, as loss scaling is off";
}

EventRecord findingEvent(int64_t step, const Cause& cause, std::string message) {
    return EventRecord::about(cause, EventType::Finding, step, std::move(message));
}

std::string withRow(const Cause& cause, const BatchSource& source, bool heldOut) {
    if (!cause.finding.row) return cause.message + '.';
    return fmt::format("{}{}{}.", cause.message,
                       cause.finding.kind == FindingKind::BadData ? ", in " : ". That value is in ",
                       source.describeRow(*cause.finding.row, heldOut));
}

/// Describes a skipped step whose batch statistics were not finite. Only the framework ideal drops them.
Cause poisoningOf(const std::vector<std::string>& layers, int64_t step, Framework framework) {
    const std::string harm = fmt::format("left NaN or infinity in the moving statistics of {}.", shortList(layers));
    const bool isReal = rulesOf(framework).skips.movesStatistics;
    return {layers.front(),
            StepPass::Forward,
            isReal ? fmt::format("Step {} was skipped, but {}", step, harm)
                   : fmt::format("In another framework, step {} would have {}", step, harm),
            {isReal ? FindingKind::RuinedStatistics : FindingKind::PoisonedStatistics, "its moving statistics"}};
}

}  // namespace

std::optional<EventRecord> RunMonitor::onLossScale(int64_t step, const std::optional<Cause>& cause, double scale,
                                                   double next) {
    if (!cause && (!state.stableScale || next > scale)) state.stableScale = next;
    if (!cause || next >= scale) return std::nullopt;
    if (next >= 1 && next * kFallingScaleRatio > state.stableScale.value_or(0)) return std::nullopt;
    if (!isNew(FindingKind::FallingScale, "")) return std::nullopt;
    return findingEvent(step, {cause->layer, cause->pass, "", {FindingKind::FallingScale, "", next}},
                        fmt::format("By step {}, the loss scale has fallen {}to {} without rising.", step,
                                    state.stableScale ? "from " + describeMagnitude(*state.stableScale) + " " : "",
                                    describeMagnitude(next)));
}

std::vector<EventRecord> RunMonitor::onStep(int64_t step, const StepResult& result, const Trainer& trainer,
                                            const BatchSource& source) {
    const std::optional<EventRecord> falling =
        onLossScale(step, result.cause, result.lossScale, trainer.scaler().scale());
    if (!result.cause) return {};
    const Cause& cause = *result.cause;
    std::vector events{EventRecord::about(
        cause, EventType::Skip, step,
        fmt::format("Step {} {}: {}", step, describe(result.outcome), withRow(cause, source, false)))};
    if (result.outcome != StepOutcome::Skipped) return events;

    if (falling) events.push_back(*falling);
    if (cause.poisoned.empty()) return events;
    const Cause poisoning = poisoningOf(cause.poisoned, step, trainer.runner().policies().framework);
    if (isNew(poisoning.finding.kind, "")) events.push_back(findingEvent(step, poisoning, poisoning.message));
    return events;
}

std::vector<EventRecord> RunMonitor::onProbe(int64_t step, const std::vector<Cause>& findings) {
    // If many layers have the same kind of finding, one event describes the first and lists the others.
    std::map<FindingKind, std::vector<const Cause*>> fresh;
    for (const Cause& cause : findings) {
        if (isNew(cause.finding.kind, cause.layer)) fresh[cause.finding.kind].push_back(&cause);
    }
    std::vector<EventRecord> events;
    for (const auto& [kind, causes] : fresh) {
        std::vector<std::string> others;
        for (const Cause* cause : std::span(causes).subspan(1)) others.push_back(cause->layer);
        events.push_back(findingEvent(
            step, *causes.front(),
            fmt::format("{}{}, {}.{}", isPortabilityProblem(kind) ? "Harmless here, but at step " : "At step ", step,
                        causes.front()->message, others.empty() ? "" : " Likewise in " + shortList(others) + '.')));
    }
    return events;
}

std::vector<EventRecord> RunMonitor::onForecast(const RangeForecaster& ranges, int64_t totalSteps) {
    std::vector<EventRecord> events;
    for (const std::optional<EventRecord>& event : {ranges.overflow, ranges.vanishing}) {
        if (!event || !event->finding) continue;
        const double step = event->finding->value.value_or(0);
        if (step <= static_cast<double>(totalSteps) && isWithinForecastHorizon(step, event->step) &&
            isNew(event->finding->kind, ""))
            events.push_back(*event);
    }
    return events;
}

std::vector<EventRecord> RunMonitor::onValidation(int64_t step, const std::optional<Cause>& cause,
                                                  const BatchSource& source) {
    if (!cause || !isNew(cause->finding.kind, cause->layer)) return {};
    return {findingEvent(
        step, *cause,
        fmt::format("The validation after step {} is not finite: {}", step, withRow(*cause, source, true)))};
}

}  // namespace mantissa
