#pragma once

#include "engine/io/disk.h"

namespace mantissa {

/// Runs the GUI until it is closed, and returns the exit status. `file` is a project, Keras model, lesson or store to
/// open, or is empty. Throws InputError.
int launchWindow(char* programName, const Path& file, const Path& store);

}  // namespace mantissa
