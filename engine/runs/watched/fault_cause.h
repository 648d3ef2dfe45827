#pragma once

#include "engine/runs/watched/log_entries.h"

namespace mantissa {

/// Returns why a watched step was skipped or not finite, or nothing if it was neither. The message completes
/// "Step 7 skipped: ".
std::optional<Cause> causeOfFault(const LoggedStep& step, const JobHeader& job);

}  // namespace mantissa
