#pragma once

// How a folder of images is arranged. Each function may throw a filesystem_error.

#include <vector>

#include "engine/io/disk.h"

namespace mantissa {

/// What file managers and archivers leave behind.
bool isClutter(const Path& path);

struct FolderLayout {
    /// Each holds a sub-folder for each class, or the images themselves. `validation` may be empty.
    Path training, validation{};
    std::vector<std::string> notices{};
};

/// Tells folders that are a data set's splits from folders that are its classes. Throws InputError.
FolderLayout layoutOf(const Path& folder);

}  // namespace mantissa
