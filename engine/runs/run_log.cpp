#include "engine/runs/run_log.h"

#include <algorithm>

#include "engine/support/overloaded.h"

namespace mantissa {
namespace {

std::string describeChange(const ChangeSummary& change, const std::string& policyBefore) {
    using enum ChangeSummary::Kind;
    const bool namesPolicy = !change.policy.empty() && change.policy != policyBefore;
    return fmt::format("{}{}",
                       change.kind == Widened        ? "widened"
                       : change.kind == LearningRate ? "learning rate changed"
                       : change.kind == LossScale    ? "loss scale changed"
                       : change.kind == Data         ? "data changed"
                       : namesPolicy                 ? "changed to " + change.policy
                                                     : "changed",
                       change.afterStep == 0 ? " before step 1" : fmt::format(" after step {}", change.afterStep));
}

bool includesWidening(const std::vector<ChangeSummary>& changes) {
    return std::ranges::count(changes, ChangeSummary::Kind::Widened, &ChangeSummary::kind) > 0;
}

}  // namespace

std::string RunInfo::changeSuffix() const {
    return changes.empty() ? "" : includesWidening(changes) ? " (widened)" : " (changed)";
}

std::string RunInfo::describePolicy() const {
    if (changes.empty()) return policy;
    if (changes.size() == 1) return policy + ", " + describeChange(changes.front(), policy);
    return fmt::format("{}{}, {} changes{}", policy, includesWidening(changes) ? ", widened" : "", changes.size(),
                       latestPolicy() == policy ? "" : ", now " + latestPolicy());
}

const std::string& RunInfo::latestPolicy() const {
    return changes.empty() || changes.back().policy.empty() ? policy : changes.back().policy;
}

void RunInfo::noteChange(const EventRecord& event) {
    using enum ChangeSummary::Kind;
    if (event.pass != EventRecord::kChange) return;
    // By its words, because older stores have nothing else. Semicolons part the things that one event changed.
    const bool isOnlyRate = event.message.find("the learning rate became") != std::string::npos &&
                            event.message.find(';') == std::string::npos;
    const Change change = event.change.value_or(Change{});
    const std::string now = change.data ? latestPolicy() : change.policies ? change.policies->describe() : "";
    changes.push_back({event.step,
                       !event.layer.empty()                        ? Widened
                       : change.data                               ? Data
                       : isOnlyRate                                ? LearningRate
                       : change.lossScale && now == latestPolicy() ? LossScale
                                                                   : Policy,
                       now});
}

void RunLog::append(const Record& record) {
    std::visit(Overloaded{
                   [this](const StepRecord& step) {
                       steps.push_back(step);
                       tally.steps = step.step;
                       tally.skippedSteps += step.skipped ? 1 : 0;
                   },
                   [this](const ValidationRecord& validation) { validations.push_back(validation); },
                   [this](const EventRecord& event) {
                       events.push_back(event);
                       info.noteChange(event);
                       if (!event.arithmetic.empty()) info.arithmetic = event.arithmetic;
                   },
                   [this](const EndRecord& end) { tally = end; },
                   [this](const ProbeRecord& probe) { probes.push_back(probe); },
                   [this](const AnswersRecord& given) { answers = given; },
                   [this](const std::shared_ptr<const OverflowSnapshot>& kept) {
                       overflowSnapshots.emplace(kept->layer, kept->step);
                   },
                   [](const Checkpoints&) {},
               },
               record.body);
}

std::vector<Record> RunLog::records(size_t variant) const {
    std::vector<Record> all;
    const auto addAll = [&](const auto& kind) {
        for (const auto& record : kind) all.push_back({variant, record});
    };
    addAll(steps);
    addAll(validations);
    addAll(probes);
    addAll(events);
    return all;
}

std::optional<int64_t> RunLog::overflowSnapshotFor(const EventRecord& event) const {
    std::optional<int64_t> latest;
    if (!event.finding || !event.finding->wideningMayCure()) return latest;
    for (const auto& [layer, step] : overflowSnapshots) {
        if (layer == event.layer && step <= event.step) latest = std::max(step, latest.value_or(0));
    }
    return latest;
}

bool RunLog::wasChanged() const {
    return !info.changes.empty() || std::ranges::count(events, EventRecord::kChange, &EventRecord::pass) > 0;
}

const ProbeRecord* RunLog::probeAt(int64_t step) const {
    if (probes.empty()) return nullptr;
    return &*std::prev(std::ranges::upper_bound(probes.begin() + 1, probes.end(), step, {}, &ProbeRecord::step));
}

const Metric& headlineMetric(const ValidationRecord& validation) {
    const auto accuracy = std::ranges::find_if(validation.metrics,
                                               [](const Metric& metric) { return metric.name.ends_with("_accuracy"); });
    return accuracy == validation.metrics.end() ? validation.metrics.front() : *accuracy;
}

}  // namespace mantissa
