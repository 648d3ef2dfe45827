#include "engine/runs/run_log.h"

#include <algorithm>

#include "engine/support/error.h"
#include "engine/support/overloaded.h"

namespace mantissa {
namespace {

std::string describeWhatChanged(const ChangeSummary& change, const PolicySummary& before) {
    switch (change.kind) {
        case ChangeSummary::Kind::Widened: return "widened";
        case ChangeSummary::Kind::LearningRate: return "learning rate changed";
        case ChangeSummary::Kind::LossScale: return "loss scale changed";
        case ChangeSummary::Kind::Data: return "data changed";
        case ChangeSummary::Kind::Policy: break;
    }
    return change.policy == before ? "changed" : "changed to " + change.policy.describe();
}

bool includesWidening(const std::vector<ChangeSummary>& changes) {
    return std::ranges::count(changes, ChangeSummary::Kind::Widened, &ChangeSummary::kind) > 0;
}

}  // namespace

void RunInfo::requireModel() const {
    if (isWatched())
        refuse(
            "run {} is a watched job, so the store has its log but not its model. To try policies on that, call "
            "mantissa.advise() or mantissa.export() in Python.",
            id);
}

std::string RunInfo::changeSuffix() const {
    return changes.empty() ? "" : includesWidening(changes) ? " (widened)" : " (changed)";
}

std::string RunInfo::describePolicy() const {
    if (changes.empty()) return policy.describe();
    if (const ChangeSummary& only = changes.front(); changes.size() == 1) {
        return fmt::format("{}, {} {}", policy.describe(), describeWhatChanged(only, policy),
                           only.afterStep == 0 ? "before step 1" : fmt::format("after step {}", only.afterStep));
    }
    return fmt::format("{}{}, {} changes{}", policy.describe(), includesWidening(changes) ? ", widened" : "",
                       changes.size(), latestPolicy() == policy ? "" : ", now " + latestPolicy().describe());
}

void RunInfo::recordChange(const EventRecord& event) {
    using Kind = ChangeSummary::Kind;
    if (!event.changesRun()) return;
    const Change change = event.change.value_or(Change{});
    const PolicySummary now = change.policies ? change.policies->summary() : latestPolicy();
    const auto kind = [&] {
        if (event.isFix()) return Kind::Widened;
        if (change.data) return Kind::Data;
        if (change.lossScale && now == latestPolicy()) return Kind::LossScale;
        return change.learningRate && !change.policies ? Kind::LearningRate : Kind::Policy;
    };
    changes.push_back({event.step, kind(), now});
}

void RunLog::append(const Record& record) {
    std::visit(Overloaded{
                   [this](const StepRecord& step) {
                       steps.push_back(step);
                       totals.steps = step.step;
                       totals.skippedSteps += step.skipped ? 1 : 0;
                   },
                   [this](const ValidationRecord& validation) { validations.push_back(validation); },
                   [this](const EventRecord& event) {
                       events.push_back(event);
                       info.recordChange(event);
                       if (event.arithmetic) info.arithmetic = *event.arithmetic;
                   },
                   [this](const EndRecord& end) { totals = end; },
                   [this](const ProbeRecord& probe) { probes.push_back(probe); },
                   [this](const PredictionsRecord& given) { predictions = given; },
                   [this](const std::shared_ptr<const OverflowSnapshot>& snapshot) {
                       overflowSnapshots.emplace(snapshot->layer, snapshot->step);
                   },
                   [](const Checkpoints&) {},
               },
               record.body);
}

std::vector<Record> RunLog::records(size_t variant) const {
    std::vector<Record> all;
    const auto addAll = [&](const auto& kind) {
        for (const auto& record : kind) all.push_back({.variant = variant, .body = record, .isReplayed = true});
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

const ProbeRecord* RunLog::probeAt(int64_t step) const {
    if (probes.empty()) return nullptr;
    return &*std::prev(std::ranges::upper_bound(probes.begin() + 1, probes.end(), step, {}, &ProbeRecord::step));
}

const ProbeRecord* RunLog::probeOfRecipe(const std::string& recipe, int64_t step) const {
    const ProbeRecord* found = nullptr;
    for (const ProbeRecord& probe : probes) {
        if (found != nullptr && probe.step > step) break;
        if (std::ranges::any_of(probe.layers,
                                [&](const LayerStatistics& layer) { return layer.under(recipe) != nullptr; }))
            found = &probe;
    }
    return found;
}

const Metric& headlineMetric(const ValidationRecord& validation) {
    const auto accuracy = std::ranges::find(validation.metrics, MetricKind::Accuracy, &Metric::kind);
    return accuracy == validation.metrics.end() ? validation.metrics.front() : *accuracy;
}

const Metric& mostReadableMetric(const ValidationRecord& validation) {
    const Metric& headline = headlineMetric(validation);
    const auto error = std::ranges::find(validation.metrics, MetricKind::MeanAbsoluteError, &Metric::kind);
    return headline.kind == MetricKind::Accuracy || error == validation.metrics.end() ? headline : *error;
}

}  // namespace mantissa
