#pragma once

#include "engine/runs/exports/digest.h"

namespace mantissa {

/// As a shell would read them back.
std::string shellCommand(const std::vector<std::string>& words);

/// Trains the run again from its project, saved as `projectFile`, with every change that was made on the way. Throws
/// InputError.
std::string commandToRepeat(const RunDigest& run, const std::string& projectFile);

}  // namespace mantissa
