#pragma once

#include "engine/runs/exports/reported_run.h"

namespace mantissa {

/// Returns a report on the runs, as one page that needs no other file, no script and no network. Throws InputError.
std::string htmlReport(const std::vector<ReportedRun>& runs);

}  // namespace mantissa
