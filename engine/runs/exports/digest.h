#pragma once

#include "engine/runs/comparison/comparison.h"
#include "engine/runs/downsampled_curve.h"
#include "engine/runs/exports/source.h"

namespace mantissa {

enum class Plotted { Loss, Divergence, Validation, LossScale, Skips, LostUpdates };

/// What a report shows of a run, in a size that does not depend on the run's length.
struct RunDigest {
    struct Curves {
        DownsampledCurve own, twin, skipped;
    };
    /// Events of one kind in one layer and pass.
    struct Recurring {
        EventRecord first;
        int64_t count = 0, lastStep = 0;
    };

    /// Of the steps, it has one that stands for the last tenth. Of the events, it has the changes.
    ComparedRun compared;
    std::map<Plotted, Curves> curves{};
    std::vector<Recurring> skips{}, findings{};
    /// As JSON.
    std::string project{}, machine{};
    std::optional<Launch> launch{};

    const RunLog& log() const { return compared.log; }
};

/// Their curves share one axis of steps. Throws InputError.
std::vector<RunDigest> digestsOf(const ExportSource& source);

}  // namespace mantissa
