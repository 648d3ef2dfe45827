#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// Reads a .pt2 file as a project under the framework pytorch. Throws an InputError that does not name the file.
Project loadPyTorchModel(const Path& path);

}  // namespace mantissa
