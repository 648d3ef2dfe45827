#pragma once

// Finds the training and validation folders of an image data set. Each function may throw a filesystem_error.

#include <vector>

#include "engine/io/disk.h"

namespace mantissa {

/// Whether the file is one that file managers and archivers leave behind, such as .DS_Store or Thumbs.db.
bool isSystemFile(const Path& path);

struct FolderLayout {
    /// Each holds a sub-folder for each class, or the images themselves. `validation` may be empty.
    Path training, validation{};
    std::vector<std::string> notices{};
};

/// Decides whether the sub-folders are splits, such as train and val, or classes. Throws InputError.
FolderLayout detectFolderLayout(const Path& folder);

}  // namespace mantissa
