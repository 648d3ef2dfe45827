#pragma once

#include <optional>

#include "engine/diagnostics/verdict/verdict.h"
#include "engine/runs/run_log.h"

namespace mantissa {

/// Returns the run's evidence. For a run that has none stored, as it is still going or comes from the first release, it
/// gathers what it can from as much of the log as is loaded. That can show harm, but never that there is none.
Evidence evidenceOf(const RunLog& run);

/// Judges the run by that tolerance, or else by its own.
inline Verdict verdictOn(const RunLog& run, std::optional<double> tolerance = {}) {
    return judge(evidenceOf(run), tolerance);
}

Scores scoresIn(const ValidationRecord& validation);
/// Returns the mean training losses over the last tenth of the steps, if any of those was applied.
std::optional<Scores> scoresIn(std::span<const StepRecord> steps);

}  // namespace mantissa
