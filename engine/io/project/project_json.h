#pragma once

// The JSON of a .mantissa project file.

#include "engine/project/project.h"

namespace mantissa {

inline constexpr int64_t kProjectVersion = 1;

/// Parses everything but the weights' values. Relative paths are resolved against `folder`. `weightsDigest` receives
/// the digest of the weights that the project was saved with, if it has one. Throws InputError.
Project parseProject(std::string_view json, const Path& folder, std::string* weightsDigest = nullptr);

/// Whether the JSON is meant to be a project, valid or not. Throws InputError if it is not JSON.
bool isProjectJson(std::string_view json);

/// Returns the project as JSON. Paths are relative to `folder`, unless that is empty or they share only the root with
/// it.
std::string projectJson(const Project& project, const Path& folder, const std::string& weightsDigest = "");

/// Changes one setting, given as PATH=VALUE, such as "training.optimizer.config.learning_rate=0.01". An item of a list
/// is addressed by its index or its name. The value is parsed as JSON, or else taken as a string. Throws InputError.
void applySetting(Project& project, const std::string& assignment);

}  // namespace mantissa
