#pragma once

#include "engine/runs/exports/digest.h"

namespace mantissa {

/// For a report, which is made to be shared: takes every home folder out of the run's project, command and messages.
/// Files that lie under one are named from the folder that the run was started in, or else from the one that they
/// share. Throws InputError.
void hideHomeFolders(RunDigest& run);

}  // namespace mantissa
