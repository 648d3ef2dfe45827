#pragma once

#include "engine/runs/exports/reported_run.h"

namespace mantissa {

/// Removes every home folder from the run's project, command and messages, because reports are made to be shared. A
/// path under a home folder becomes relative to the run's working directory, or else to the folder that the run's input
/// files have in common. Throws InputError.
void hideHomeFolders(ReportedRun& run);

}  // namespace mantissa
