#pragma once

#include "engine/runs/store/store.h"

namespace mantissa {

/// Returns the files that an output must not overwrite: the store, and all that the run and its project read. Throws
/// InputError.
std::vector<Path> inputFilesOf(Store& store, int64_t run);

}  // namespace mantissa
