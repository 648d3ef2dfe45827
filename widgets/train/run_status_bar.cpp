#include "widgets/train/run_status_bar.h"

#include <algorithm>
#include <cmath>

#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int kProgressSteps = 1000;

double recentStepSeconds(const RunLog& run) {
    constexpr size_t kWindowSteps = 50;
    const size_t count = std::min(kWindowSteps, run.steps.size());
    double milliseconds = 0;
    for (size_t i = run.steps.size() - count; i < run.steps.size(); ++i) milliseconds += run.steps[i].milliseconds;
    return count == 0 ? 0 : milliseconds / static_cast<double>(count) / 1e3;
}

QString describeTimeLeft(double seconds) {
    if (seconds < 90) return RunStatusBar::tr("%1 s left").arg(std::ceil(seconds));
    if (seconds < 90 * 60) return RunStatusBar::tr("%1 min left").arg(std::round(seconds / 60));
    return RunStatusBar::tr("%L1 h left").arg(seconds / 3600, 0, 'f', 1);
}

}  // namespace

RunStatusBar::RunStatusBar() {
    setSizeGripEnabled(false);
    stage_->setObjectName("stage");
    progress_->setTextVisible(false);
    progress_->setFixedWidth(160);
    progress_->setAccessibleName(tr("Progress"));
    stats_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    // A temporary message hides this container. Otherwise setVisible() would show the progress bar over the message.
    auto* run = new QWidget;
    auto* row = new QHBoxLayout(run);
    row->setContentsMargins(0, 0, 0, 0);
    row->addWidget(stage_);
    row->addWidget(progress_);
    row->addWidget(stats_, 1);
    addWidget(run, 1);
    addPermanentWidget(arithmetic_);
    showRuns({}, RunState::Idle);
}

void RunStatusBar::showRuns(const std::vector<RunLog>& runs, RunState state) {
    progress_->setVisible(!runs.empty() || state != RunState::Idle);
    progress_->setMaximum(runs.empty() && state != RunState::Idle ? 0 : kProgressSteps);
    if (runs.empty()) {
        stage_->setText(state == RunState::Idle ? tr("Ready") : tr("Loading the data…"));
        stats_->clear();
        arithmetic_->clear();
        return;
    }
    const RunLog& furthest = *std::ranges::max_element(runs, {}, [](const RunLog& run) { return run.totals.steps; });
    const RunInfo& info = furthest.info;
    const int64_t done = furthest.totals.steps;
    const auto epochOf = [&](int64_t step) {
        return std::max<int64_t>(1, (step + info.stepsPerEpoch - 1) / info.stepsPerEpoch);
    };
    // The backup of a large model takes a while to store.
    const bool isSaving =
        std::ranges::none_of(runs, [](const RunLog& run) { return run.totals.status == RunStatus::Running; }) &&
        done == info.plannedSteps;
    stage_->setText(state == RunState::Idle     ? asSentence(kRunStatuses.of(furthest.totals.status))
                    : isSaving                  ? tr("Saving…")
                    : state == RunState::Paused ? tr("Paused")
                    : state == RunState::Stopping
                        ? tr("Stopping…")
                        : tr("Epoch %1 of %2").arg(epochOf(done)).arg(epochOf(info.plannedSteps)));
    progress_->setValue(static_cast<int>(kProgressSteps * done / std::max<int64_t>(1, info.plannedSteps)));

    const bool hasLength = info.plannedSteps > 0 || !info.isWatched();
    QStringList stats{hasLength ? tr("Step %L1 of %L2").arg(done).arg(info.plannedSteps) : tr("Step %L1").arg(done)},
        arithmetic;
    if (const double seconds = recentStepSeconds(furthest); seconds > 0) {
        if (state == RunState::Running && !isSaving)
            stats << describeTimeLeft(seconds * static_cast<double>(info.plannedSteps - done));
        const double rate = static_cast<double>(info.batchSize) / seconds;
        stats << tr("%L1 samples/s").arg(rate, 0, 'f', rate < 10 ? 2 : 0);
    }
    int64_t skipped = 0;
    for (const RunLog& run : runs) {
        skipped += run.totals.skippedSteps;
        for (const Arithmetic::Entry& entry : run.info.arithmetic.entries) arithmetic << qs(entry.describe());
    }
    arithmetic.removeDuplicates();
    stats << tr("%L1 skipped").arg(skipped);
    stats_->setText(stats.join("  ·  "));
    arithmetic_->setText(arithmetic.join("  ·  "));
}

}  // namespace mantissa
