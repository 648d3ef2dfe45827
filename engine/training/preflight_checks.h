#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// Throws an InputError for a wrong training setting.
void checkTrainingConfig(const Project& project);

/// Throws an InputError for the first thing in the project itself that would stop it from training.
void checkTrainable(const Project& project);

}  // namespace mantissa
