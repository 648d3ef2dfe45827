#pragma once

#include "engine/runs/exports/digest.h"

namespace mantissa {

/// Adds to the run's caveats any further reason why its command would not reproduce it today: data or initial weights
/// that have changed, and mid-run changes that were not recorded in full. It reads all the data.
void checkReproducibility(RunDigest& run);

}  // namespace mantissa
