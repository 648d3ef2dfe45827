#pragma once

#include "engine/io/pytorch/exported_program.h"
#include "engine/support/path.h"

namespace mantissa {

/// Whether the file is an archive that torch.export.save wrote, in any version.
bool isExportedProgram(const Path& path);
/// Reads the graph and the weights. Large weights stay in the file, and nothing is unpickled. Throws InputError.
ExportedProgram readPt2Archive(const Path& path);

}  // namespace mantissa
