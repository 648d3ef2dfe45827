#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// By its extension, or else by what it holds: HDF5, or an archive with a config.json.
bool isKerasFile(const Path& path);

/// A `.keras` archive or a whole model in HDF5, with its weights, policies, losses, and its optimizer and that one's
/// state, and the coding of its data if Mantissa exported it. A layer that Mantissa lacks stays in the graph, for
/// lowering to refuse. Throws InputError.
Project loadKerasModel(const Path& path);

}  // namespace mantissa
