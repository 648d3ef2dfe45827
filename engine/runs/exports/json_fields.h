#pragma once

#include "engine/io/json.h"
#include "engine/runs/run_log.h"

namespace mantissa {

/// These return what `train --json` prints for a step, and for the end of a run.
JsonFields stepFields(const StepRecord& step);
JsonFields summaryFields(const RunLog& run);

/// Adds `changes`, unless the run has none.
void addChanges(JsonFields& fields, const RunInfo& run);

/// Adds each metric, followed by the twin's value as `twin_NAME` if there is one.
void addMetrics(JsonFields& fields, const ValidationRecord& validation);

}  // namespace mantissa
