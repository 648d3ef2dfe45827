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

/// Replaces the project and its weights, with any state of its optimizer, together or not at all. It may replace the
/// project that it was opened from, but no other of its inputs.
void saveProject(const Project& project, const Path& path);

// The reader and the writers of the native formats, for the table of formats. See ModelReader and ModelWriter.

Project readProjectFile(const Path& path);
std::vector<std::string> writeProjectFile(const Project& project, const OutputFile& file);
/// Refuses to replace a project of several variants, or a weights file that must be kept.
void checkProjectDestination(const OutputFile& file);
std::vector<std::string> writeWeightsFile(const Project& project, const OutputFile& file);
/// Refuses to replace a project's weights without the project.
void checkWeightsDestination(const OutputFile& file);

}  // namespace mantissa
