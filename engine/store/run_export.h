#pragma once

#include "engine/files/json.h"
#include "engine/store/run_log.h"

namespace mantissa {

/// What `train --json` prints for a step, and for the end of a run.
JsonFields stepFields(const StepRecord& step);
JsonFields summaryFields(const RunLog& run);

/// A row for each step of each run, with validation metrics and events on the steps where they fell.
std::string runsAsCsv(const std::vector<RunLog>& runs);
std::string runsAsJsonLines(const std::vector<RunLog>& runs);

/// Numbers keep every digit. Text is quoted where it needs to be, and is never left looking like a formula.
std::string csvCell(const Value& value);

}  // namespace mantissa
