#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// Returns whether the file's content is that of a Keras model: HDF5, or an archive with a config.json.
bool isKerasFile(const Path& path);

/// Loads a `.keras` archive or a whole model in HDF5, as keras.models.load_model() does: its layers, weights, dtype
/// policies, losses, optimizer and optimizer state, and its data's preprocessing if Mantissa exported it. An
/// unsupported layer stays in the graph, for lowering to refuse. Throws InputError.
Project loadKerasModel(const Path& path);

}  // namespace mantissa
