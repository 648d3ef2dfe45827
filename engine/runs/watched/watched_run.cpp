#include "engine/runs/watched/watched_run.h"

#include <algorithm>
#include <cmath>

#include "engine/io/project/project_json.h"
#include "engine/runs/run_verdict.h"
#include "engine/runs/watched/fault_cause.h"
#include "engine/runs/watched/narrower_formats.h"

namespace mantissa {
namespace {

std::vector<Cause> findLostUpdatesIn(const ProbeRecord& probe) {
    std::vector<Cause> found;
    for (const LayerStatistics& layer : probe.layers) {
        const Format format = layer.policy.variable;
        const double lost = layer.lostUpdates.value_or(0);
        if (format.holds(kFloat32) || !(lost >= kHarmfulLostFraction)) continue;
        found.push_back({layer.layer,
                         StepPass::Update,
                         fmt::format("in {}, {} of the updates to its weights change nothing in {}", layer.layer,
                                     describePercent(lost), format.name()),
                         {FindingKind::LostUpdates, "its weights", lost, format}});
    }
    return found;
}

double recentMedianMilliseconds(std::span<const StepRecord> steps) {
    constexpr size_t kRecentSteps = 1000;
    std::vector<double> durations;
    for (const StepRecord& step : steps.last(std::min(steps.size(), kRecentSteps)))
        durations.push_back(step.milliseconds);
    if (durations.empty()) return 0;
    const auto middle = durations.begin() + std::ssize(durations) / 2;
    std::ranges::nth_element(durations, middle);
    return *middle;
}

}  // namespace

RunInfo WatchedRun::info() const {
    return {.title = job_.title,
            .variant = job_.name.empty() ? job_.policy.name() : job_.name,
            .policy = {.global = job_.policy, .framework = job_.framework},
            .backend = job_.device,
            .scaling = job_.scaling,
            .plannedSteps = job_.plannedSteps,
            .stepsPerEpoch = horizon(),
            .batchSize = job_.batchSize,
            .fingerprint = fmt::format("{}{}:{}", kWatchedJobPrefix, job_.job, job_.rank)};
}

std::string WatchedRun::projectJson() const {
    Project project{.title = job_.title};
    project.graph.name = job_.model;
    project.training.batchSize = job_.batchSize;
    project.training.seed = job_.seed;
    LossScaleSettings scaling{.mode = job_.scaling};
    project.variants = {{info().variant, {.global = job_.policy, .framework = job_.framework}, scaling}};
    return mantissa::projectJson(project, {});
}

std::string WatchedRun::machineJson() const {
    JsonFields fields(job_.machine.begin(), job_.machine.end());
    if (!job_.machine.contains("ranks")) fields.emplace_back("ranks", job_.ranks);
    return jsonLine(fields);
}

int64_t WatchedRun::horizon() const {
    return job_.plannedSteps > 0 ? job_.plannedSteps : kMaxCount;
}

std::vector<EventRecord> WatchedRun::eventsOf(const LoggedStep& step) {
    const StepRecord& record = step.record;
    std::vector<EventRecord> events;
    const auto append = [&](std::vector<EventRecord> more) { std::ranges::move(more, std::back_inserter(events)); };
    if (step.isUnexamined && lastCause_) {
        lastCause_->message = "so were the steps before it, and its cause is taken to be theirs";
        lastCause_->finding.value.reset();
    } else {
        lastCause_ = causeOfFault(step, job_);
    }
    const std::optional<Cause>& cause = lastCause_;
    if (!cause && std::isfinite(record.loss)) appliedFault_.clear();
    if (cause && record.skipped) {
        events.push_back(EventRecord::about(*cause, EventType::Skip, record.step,
                                            fmt::format("Step {} skipped: {}.", record.step, cause->message)));
    } else if (cause && appliedFault_.empty()) {
        appliedFault_ = fmt::format("Step {} was applied, although {}.", record.step, cause->message);
        events.push_back(EventRecord::about(*cause, EventType::Finding, record.step, appliedFault_));
    }
    if (const auto falling = monitor_.onLossScale(record.step, cause, record.lossScale, step.nextLossScale))
        events.push_back(*falling);
    if (!step.probe || cause) return events;
    evidence_.add(*step.probe, job_.scaling == LossScaleMode::Dynamic);
    append(monitor_.onProbe(record.step, findLostUpdatesIn(*step.probe)));
    append(monitor_.onProbe(record.step, findLossesInNarrowerFormats(*step.probe)));
    append(monitor_.onForecast(evidence_.ranges, horizon()));
    return events;
}

std::vector<Record> WatchedRun::add(const LoggedStep& step) {
    std::vector<Record> records(1);
    records.back().body = step.record;
    if (step.probe) records.emplace_back().body = *step.probe;
    steps_.push_back(step.record);
    evidence_.add(step.record);
    for (const EventRecord& event : eventsOf(step)) {
        evidence_.add(event);
        records.emplace_back().body = event;
    }
    return records;
}

Record WatchedRun::add(const ValidationRecord& validation) {
    evidence_.add(scoresIn(validation));
    return {0, validation};
}

Record WatchedRun::add(const JobNotice& notice) const {
    return {0, EventRecord::notice(std::ssize(steps_), notice.message)};
}

EndRecord WatchedRun::totals(const JobEnd& end) const {
    EndRecord totals{.status = end.status, .stepMilliseconds = recentMedianMilliseconds(steps_), .reason = end.reason};
    Evidence evidence = evidence_.snapshot();
    if (!appliedFault_.empty() && !std::isfinite(steps_.back().loss)) {
        evidence.failure = appliedFault_;
        if (end.status == RunStatus::Finished)
            std::tie(totals.status, totals.reason) = std::pair(RunStatus::Failed, appliedFault_);
    }
    if (!evidence.scores && totals.status == RunStatus::Finished) evidence.scores = scoresIn(steps_);
    evidence.framework = job_.framework;
    evidence.tolerance = kDefaultTolerance;
    evidence.isWatched = true;
    evidence.plannedSteps = horizon();
    evidence.isComplete = end.status == RunStatus::Finished;
    totals.evidence = std::make_shared<const Evidence>(std::move(evidence));
    return totals;
}

}  // namespace mantissa
