#pragma once

#include <functional>
#include <string>

#include "engine/support/path.h"

namespace mantissa::cli {

/// Opens the window on `file` and `run`, which may be empty, and returns the exit status once the window has closed.
using LaunchWindow = std::function<int(const std::string& file, const Path& store, const std::string& run)>;

/// Runs the command that the arguments name, or without one calls `launchWindow`. Returns the exit status. Throws
/// InputError for bad arguments or input.
int runCommandLine(int argc, const char* const* argv, const LaunchWindow& launchWindow);

}  // namespace mantissa::cli
