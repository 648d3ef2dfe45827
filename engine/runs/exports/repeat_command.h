#pragma once

#include "engine/runs/exports/reported_run.h"

namespace mantissa {

/// Joins arguments into a command line, quoted for a POSIX shell like Python's shlex.join().
std::string shellCommand(const std::vector<std::string>& arguments);

/// Returns the command that trains the run again from its project, saved as `projectFile`, with every change that was
/// made during training. Throws InputError.
std::string commandToRepeat(const ReportedRun& run, const std::string& projectFile);

}  // namespace mantissa
