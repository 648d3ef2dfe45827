#pragma once

#include "engine/io/disk.h"

namespace mantissa {

/// Runs the workbench until it is closed, on `model` if that is not empty. Throws InputError.
int launchWindow(char* programName, const Path& model, const Path& store);

}  // namespace mantissa
