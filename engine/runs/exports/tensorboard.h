#pragma once

#include "engine/runs/exports/export_source.h"

namespace mantissa {

/// Gives each run a folder of its own in `folder`, with one event file. Throws InputError.
void saveTensorBoard(const ExportSource& source, const Path& folder);

}  // namespace mantissa
