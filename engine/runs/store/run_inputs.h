#pragma once

#include "engine/runs/store/store.h"

namespace mantissa {

/// The store, and the files that a run in it and that run's project read. Throws InputError.
std::vector<Path> inputFilesOf(Store& store, int64_t run);

}  // namespace mantissa
