#pragma once

#include "engine/runs/exports/digest.h"

namespace mantissa {

/// Adds to the run's caveats whatever else would keep its command from repeating it now: data or starting weights that
/// have changed since, and changes that were not recorded in full. It reads all the data.
void checkReproducibility(RunDigest& run);

}  // namespace mantissa
