#pragma once

// The example projects and lessons that are installed with the program.

#include <vector>

#include "engine/io/disk.h"

namespace mantissa {

/// Each of these returns paths sorted by name.
std::vector<Path> bundledProjects();
std::vector<Path> bundledLessons();
/// Whether `path` is one of the example projects, through any link.
bool isBundledProject(const Path& path);

/// Whether `name` has the form "example:NAME", as in "example:saw-tooth".
bool isExampleName(const Path& name);
/// Returns the file of the project "example:NAME". Throws InputError if there is no such example.
Path examplePath(const Path& name);

}  // namespace mantissa
