#include "engine/runs/exports/reported_run.h"

#include <algorithm>

#include "engine/runs/explain_run.h"
#include "engine/runs/store/serialization.h"

namespace mantissa {
namespace {

/// Builds a ReportedRun from the chunks of a run's log.
class ReportedRunBuilder {
public:
    ReportedRunBuilder(RunLog summary, int64_t lastStep) : log_(std::move(summary)) {
        constexpr int kColumns = 500;
        const DownsampledCurve empty(0, static_cast<double>(lastStep), kColumns);
        using enum ReportPlot;
        for (const ReportPlot plot : {Loss, Divergence, Validation, LossScale, Skips, LostUpdates})
            run_.curves.emplace(plot, ReportedRun::Curves{empty, empty, empty});
    }

    void add(const RunLog& chunk) {
        for (const StepRecord& step : chunk.steps) add(step);
        for (const ValidationRecord& validation : chunk.validations) {
            const Metric& metric = headlineMetric(validation);
            plot(ReportPlot::Validation, validation.step, metric.value, metric.twin);
        }
        for (const EventRecord& event : chunk.events) {
            if (event.changesRun()) {
                log_.events.push_back(event);
            } else {
                count(event.isSkip() ? run_.skips : run_.findings, event);
            }
        }
    }

    ReportedRun finish(Store& store) && {
        const int64_t id = log_.info.id;
        if (tailSteps_ > 0) {
            tail_.skipped = tailApplied_ == 0;
            tail_.loss /= std::max(tailApplied_, 1.0);
            if (tail_.twinLoss) *tail_.twinLoss /= tailSteps_;
            log_.steps = {tail_};
        }
        run_.project = store.readProjectJson(id);
        run_.machine = store.readMachineJson(id);
        const std::string launch = store.readLaunchJson(id);
        run_.launch = within(fmt::format("the settings of run {}", id), [&] { return launchSettingsFromJson(launch); });
        run_.compared = ComparedRun::of(std::move(log_), run_.project, run_.launch);
        return std::move(run_);
    }

private:
    void plot(ReportPlot which, int64_t step, std::optional<double> own, std::optional<double> twin = {},
              bool skipped = false) {
        ReportedRun::Curves& curves = run_.curves.at(which);
        if (own) curves.own.add(step, *own);
        if (own && skipped) curves.skipped.add(step, *own);
        if (twin) curves.twin.add(step, *twin);
    }

    void add(const StepRecord& step) {
        plot(ReportPlot::Loss, step.step, step.loss, step.twinLoss, step.skipped);
        plot(ReportPlot::Divergence, step.step, step.divergence);
        plot(ReportPlot::LossScale, step.step, step.lossScale, {}, step.skipped);
        plot(ReportPlot::Skips, step.step, skips_ += step.skipped ? 1 : 0);
        plot(ReportPlot::LostUpdates, step.step, step.lostUpdates);
        if (step.step <= log_.totals.steps - (log_.totals.steps + 9) / 10) return;
        ++tailSteps_;
        tailApplied_ += step.skipped ? 0 : 1;
        tail_.step = step.step;
        tail_.divergence = step.divergence;
        tail_.loss += step.skipped ? 0 : step.loss;
        if (step.twinLoss) tail_.twinLoss = tail_.twinLoss.value_or(0) + *step.twinLoss;
    }

    static void count(std::vector<ReportedRun::RepeatedEvent>& all, const EventRecord& event) {
        constexpr size_t kMaxKinds = 200;
        const auto keyOf = [](const EventRecord& e) {
            // A notice has no finding, so only its message tells it from others.
            return std::tuple(e.layer, e.pass, e.finding ? kFindingKinds.of(e.finding->kind) : e.message);
        };
        auto found = std::ranges::find(all, keyOf(event),
                                       [&](const ReportedRun::RepeatedEvent& each) { return keyOf(each.first); });
        if (found == all.end() && all.size() == kMaxKinds) return;
        if (found == all.end()) found = all.insert(found, {event});
        ++found->count;
        found->lastStep = event.step;
    }

    RunLog log_;
    ReportedRun run_{};
    StepRecord tail_;  // Accumulates the last tenth of the steps.
    double skips_ = 0, tailSteps_ = 0, tailApplied_ = 0;
};

}  // namespace

std::vector<ReportedRun> loadReportedRuns(const ExportSource& source) {
    int64_t lastStep = 1;
    for (const int64_t id : source.ids) lastStep = std::max(lastStep, source.store.summary(id).totals.steps);
    std::vector<ReportedRun> runs;
    runs.reserve(source.ids.size());
    for (size_t index = 0; index < source.ids.size(); ++index) {
        ReportedRunBuilder builder(source.store.summary(source.ids[index]), lastStep);
        source.forEachChunk(index, false, [&](const RunLog& chunk) { builder.add(chunk); });
        runs.push_back(std::move(builder).finish(source.store));
    }
    return runs;
}

}  // namespace mantissa
