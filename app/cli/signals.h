#pragma once

#include "engine/support/cancelled.h"

namespace mantissa::cli {

/// Installs handlers for SIGINT (Ctrl+C), SIGTERM and SIGHUP, so that they no longer kill the process. The function
/// returned says whether one has arrived, and lets the work stop cleanly.
Cancelled cancelOnSignals();

}  // namespace mantissa::cli
