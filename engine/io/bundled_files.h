#pragma once

// The files that come with the program.

#include <vector>

#include "engine/io/disk.h"

namespace mantissa {

/// Each in the order of their names.
std::vector<Path> shippedProjects();
std::vector<Path> shippedLessons();
bool isShipped(const Path& path);

/// "example:saw-tooth"
bool isExampleName(const Path& name);
/// Throws InputError.
Path examplePath(const Path& name);

}  // namespace mantissa
