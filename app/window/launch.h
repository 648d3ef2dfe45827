#pragma once

#include "engine/io/disk.h"

namespace mantissa {

/// Runs the GUI until it is closed, and returns the exit status. `file` is a model, a lesson, a store or a job's log to
/// open, and `run` a run to show. Either may be empty. Throws InputError.
int launchWindow(char* programName, const Path& file, const Path& store, const std::string& run);

}  // namespace mantissa
