#pragma once

#include "engine/io/json.h"
#include "engine/runs/run_log.h"
#include "engine/runs/run_verdict.h"

namespace mantissa {

/// These return what `train --json` prints for a step, and for the end of a run.
JsonFields stepFields(const StepRecord& step);
JsonFields summaryFields(const RunLog& run, std::optional<double> tolerance = {});
/// Adds `safety`, `tolerance`, the figures behind them, and `findings`. The verdict's message is left to the caller.
void addVerdict(JsonFields& fields, const Verdict& verdict);
/// Adds how far the run's last answers are from the twin's, and the nudged twin's drift.
void addDivergence(JsonFields& fields, const Evidence& evidence);

/// Adds `changes`, unless the run has none.
void addChanges(JsonFields& fields, const RunInfo& run);

/// Adds each metric, followed by the twin's value as `twin_NAME` if there is one.
void addMetrics(JsonFields& fields, const ValidationRecord& validation);

}  // namespace mantissa
