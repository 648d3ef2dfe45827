#pragma once

#include "engine/project/project.h"

namespace mantissa {

inline constexpr int64_t kProjectVersion = 1;

/// All but the weights' values. Relative paths are taken from `folder`. `weightsDigest` receives that of the weights
/// which the project was saved with, if it has one. Throws InputError.
Project parseProject(std::string_view json, const Path& folder, std::string* weightsDigest = nullptr);

/// Whether it is meant as a project, sound or not. Throws InputError if it is not JSON.
bool isProjectJson(std::string_view json);

/// Paths are written relative to `folder`, unless that is empty or they share only the root with it.
std::string projectJson(const Project& project, const Path& folder, const std::string& weightsDigest = "");

/// Changes one setting, given as PATH=VALUE, such as "training.optimizer.config.learning_rate=0.01". An item of a list
/// goes by its number or its name. The value is JSON, or else text. Throws InputError.
void applySetting(Project& project, const std::string& assignment);

}  // namespace mantissa
