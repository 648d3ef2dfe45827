#include "engine/runs/explain_run.h"

#include <algorithm>
#include <functional>

namespace mantissa {
namespace {

bool isScaleProbing(const EventRecord& event) {
    return event.finding && event.finding->kind == FindingKind::ScaleProbing;
}

std::string summariseSkips(const RunLog& run, const std::vector<EventRecord>& skips) {
    const int64_t probing = std::ranges::count_if(skips, isScaleProbing);
    std::string summary = skips.empty()
                              ? "No step was skipped."
                              : fmt::format("{} of {}{} skipped", skips.size(), counted(run.totals.steps, "step"),
                                            skips.size() == 1 ? " was" : " were");
    if (!skips.empty())
        summary += probing == 0
                       ? "."
                       : fmt::format(", {} as the scale found its ceiling.",
                                     probing == std::ssize(skips) ? "only" : fmt::format("{} of them", probing));
    // A run that fails at a skip takes that skip's message as its reason, which need not be said twice.
    const bool hasOtherReason = skips.empty() || skips.back().message != run.totals.reason;
    if (run.totals.status == RunStatus::Failed && hasOtherReason) summary += " The run failed. " + run.totals.reason;
    const auto isOfGoodStep = [&](const ProbeRecord& probe) {
        return std::ranges::count(skips, probe.step, &EventRecord::step) == 0;
    };
    if (std::ranges::none_of(run.probes, isOfGoodStep))
        return summary + " No step that was applied was probed, so silent trouble would not have been seen.";
    return summary;
}

EventRecord causeAt(const RunLog& run, const std::vector<EventRecord>& skips, int64_t step) {
    const auto found = std::ranges::find(skips, step, &EventRecord::step);
    if (found != skips.end()) return *found;
    const auto finding =
        std::ranges::find_if(run.events, [&](const EventRecord& event) { return event.step == step && event.finding; });
    if (finding != run.events.end()) return *finding;
    if (step > run.totals.steps) refuse("run {} has only {}.", run.info.id, counted(run.totals.steps, "step"));
    std::vector<std::string> steps;
    steps.reserve(skips.size());
    for (const EventRecord& skip : skips) steps.push_back(std::to_string(skip.step));
    refuse("step {} of run {} was not skipped. {}.", step, run.info.id,
           skips.empty() ? "None was" : "These were: " + shortList(steps));
}

}  // namespace

std::optional<Variant> fixedVariant(const RunLog& run, LossScaleSettings lossScale) {
    const auto fix = std::find_if(run.events.rbegin(), run.events.rend(), std::mem_fn(&EventRecord::isFix));
    if (fix == run.events.rend()) return std::nullopt;
    const auto& change = fix->change;
    if (!change || !change->policies) return std::nullopt;
    const auto next = std::ranges::upper_bound(run.steps, fix->step, {}, &StepRecord::step);
    if (next != run.steps.end() && run.info.scaling == LossScaleMode::Dynamic)
        lossScale.initial = std::max(lossScale.minimum, std::min(lossScale.initial, next->lossScale));
    return Variant{run.info.variant + " fixed", *change->policies, lossScale};
}

Explanation explain(const RunLog& run, std::optional<int64_t> step, std::optional<double> tolerance) {
    Explanation explanation{verdictOn(run, tolerance)};
    explanation.findings = explanation.verdict.findings;
    const auto isListed = [&](const EventRecord& event) {
        return std::ranges::any_of(explanation.findings, [&](const EventRecord& listed) {
            return listed.layer == event.layer && listed.finding && event.finding &&
                   listed.finding->kind == event.finding->kind;
        });
    };
    std::vector<EventRecord> skips;
    for (const EventRecord& event : run.events) {
        if (event.isSkip()) {
            skips.push_back(event);
        } else if (event.finding && !isListed(event)) {
            explanation.findings.push_back(event);
        }
    }
    explanation.summary = summariseSkips(run, skips);
    const auto realSkip = std::ranges::find_if_not(skips, isScaleProbing);
    const auto silent = std::ranges::find_if(explanation.findings, [](const EventRecord& event) {
        return event.finding && !event.isSkip() && !isPortabilityProblem(event.finding->kind);
    });
    if (step) {
        explanation.cause = causeAt(run, skips, *step);
    } else if (realSkip != skips.end()) {
        explanation.cause = *realSkip;
    } else if (silent != explanation.findings.end()) {
        explanation.cause = *silent;
    } else if (!skips.empty()) {
        explanation.cause = skips.front();
    }
    return explanation;
}

std::vector<std::pair<std::string, std::string>> eventDetails(const EventRecord& event) {
    std::vector<std::pair<std::string, std::string>> details;
    if (!event.layer.empty()) details.emplace_back("Layer", event.layer);
    if (event.pass) details.emplace_back("Pass", kStepPasses.of(*event.pass));
    if (!event.finding) return details;
    const auto& [kind, tensor, value, format, row, rank] = *event.finding;
    if (rank) details.emplace_back("Rank", std::to_string(*rank));
    if (!tensor.empty()) details.emplace_back("Tensor", tensor);
    if (!explainsASkip(kind) && kind != FindingKind::SilentOverflow && kind != FindingKind::AttentionScores)
        return details;
    if (value)
        details.emplace_back(format ? "Before rounding" : "Value",
                             std::isnan(*value) ? "NaN" : describeMagnitude(*value));
    if (format)
        details.emplace_back("Limit", fmt::format("{} in {}", describeMagnitude(format->largest()), format->name()));
    return details;
}

JsonFields eventFields(const EventRecord& event) {
    JsonFields fields{
        {"step", event.step}, {"layer", event.layer}, {"pass", event.passName()}, {"cause", event.message}};
    if (!event.finding) return fields;
    const auto& [kind, tensor, value, format, row, rank] = *event.finding;
    fields.emplace_back("kind", kFindingKinds.of(kind));
    if (!tensor.empty()) fields.emplace_back("tensor", tensor);
    if (value) fields.emplace_back("value", *value);
    if (format) fields.insert(fields.end(), {{"format", format->name()}, {"limit", format->largest()}});
    if (row) fields.emplace_back("row", *row);
    if (rank) fields.emplace_back("rank", *rank);
    fields.emplace_back("advice", adviceOn(*event.finding));
    return fields;
}

}  // namespace mantissa
