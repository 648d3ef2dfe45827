#pragma once

// Each function throws an InputError that names the file.

#include "engine/files/project.h"

namespace mantissa {

/// A project, or a Keras model as a project with one variant.
Project openModel(const Path& path);

/// Reads the project's weights from its weightsPath, which is an .npz file or a Keras model, and with them any state of
/// an optimizer of the project's class.
void loadWeights(Project& project);

/// Weights, if the project has any, go beside it in NAME.weights.npz, with any state of its optimizer.
void saveProject(const Project& project, const Path& path);

/// In lower case, with its dot.
std::string extensionOf(const Path& path);

}  // namespace mantissa
