#pragma once

// Opens and saves projects and their weights. Each function throws an InputError that names the file.

#include "engine/io/output_file.h"
#include "engine/project/project.h"

namespace mantissa {

/// Opens a project, or imports a model in another format, such as Keras's, as a project with one variant.
Project openModel(const Path& path);

/// Reads the project's weights from its weightsPath, which is an .npz file or a model to import, along with any state
/// of an optimizer of the project's class. Returns a DataSpec with the preprocessing that the weights were trained
/// with, if the file records it.
DataSpec loadWeights(Project& project);

/// Saves the project and its weights, with any optimizer state, so that both files are replaced or neither is. Any
/// tokenizer is copied beside them. It may replace the project that it was opened from, but none of its other inputs.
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
