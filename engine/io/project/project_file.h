#pragma once

// Each function throws an InputError that names the file.

#include "engine/io/output_file.h"
#include "engine/project/project.h"

namespace mantissa {

/// A project, or a Keras model as a project with one variant.
Project openModel(const Path& path);

/// Reads the project's weights from its weightsPath, which is an .npz file or a Keras model, and with them any state of
/// an optimizer of the project's class. Returns how their data was coded, which has no coding if the file does not say.
DataSpec loadWeights(Project& project);

/// Writes these weights, with the coding of `data` in the archive's comment, where NumPy passes over it. False if the
/// coding is too long for that.
bool saveWeights(const Path& path, const std::vector<NamedArray>& weights, const DataSpec& data);

/// Where the weights of the project at `path` are saved: NAME.weights.npz.
Path weightsPathOf(const Path& path);

/// Replaces the project and its weights, with any state of its optimizer, together or not at all. It may replace the
/// project that it was opened from, but no other of its inputs.
void saveProject(const Project& project, const Path& path);

}  // namespace mantissa
