#pragma once

#include "engine/io/json.h"
#include "engine/runs/run_log.h"

namespace mantissa {

/// What `train --json` prints for a step, and for the end of a run.
JsonFields stepFields(const StepRecord& step);
JsonFields summaryFields(const RunLog& run);

/// Adds `changes`, unless the run has none.
void addChanges(JsonFields& fields, const RunInfo& run);

/// Each with its twin's, if it has one.
void addMetrics(JsonFields& fields, const ValidationRecord& validation);

/// Numbers keep every digit. Text is quoted where it needs to be, and is never left looking like a formula.
std::string csvCell(const Value& value);

}  // namespace mantissa
