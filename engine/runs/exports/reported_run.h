#pragma once

#include "engine/runs/comparison/comparison.h"
#include "engine/runs/downsampled_curve.h"
#include "engine/runs/exports/export_source.h"

namespace mantissa {

/// The charts of a report.
enum class ReportPlot { Loss, Divergence, Validation, LossScale, Skips, LostUpdates };

/// What an HTML or PDF report shows of a run. Its size does not grow with the run's length.
struct ReportedRun {
    struct Curves {
        DownsampledCurve own, twin, skipped;  // `skipped` has the points of `own` whose steps were skipped.
    };
    /// The events of one kind in one layer and pass, as the first of them and a count.
    struct RepeatedEvent {
        EventRecord first;
        int64_t count = 0, lastStep = 0;
    };

    /// Its log has a single step, with the mean losses of the run's last tenth. Its only events are changes and fixes.
    ComparedRun compared;
    std::map<ReportPlot, Curves> curves{};
    std::vector<RepeatedEvent> skips{}, findings{};
    /// The run's project and its machine, as JSON.
    std::string project{}, machine{};
    std::optional<LaunchSettings> launch{};

    const RunLog& log() const { return compared.log; }
};

/// Reads the runs for a report. Their curves share one axis of steps. Throws InputError.
std::vector<ReportedRun> loadReportedRuns(const ExportSource& source);

}  // namespace mantissa
