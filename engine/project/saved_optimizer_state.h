#pragma once

// Keeps a project's optimizer state consistent with its weights and its optimizer, and saves it among the weights.

#include <functional>
#include "engine/project/project.h"

namespace mantissa {

/// Renames or drops slots after the weights have changed. `newName` gives each weight's new name, or an empty string if
/// the weight has gone.
void renameOrDropSlots(Project& project, const std::function<std::string(const std::string&)>& newName);

/// Drops the state unless the project's optimizer is still `className`, which built it. Other optimizers have slots of
/// the same names but with other meanings.
void dropStateOfOtherOptimizer(Project& project, const std::string& className);

/// Returns a notice that training resumes from a saved optimizer state, or nothing if there is no such state.
std::optional<std::string> describeResumedOptimizer(const Project& project);

/// Returns the state as arrays that can be saved among the weights, named "#optimizer/CLASS/...".
std::vector<NamedArray> optimizerArrays(const Project& project);

/// Removes the "#optimizer/" arrays from `arrays`, and makes them the project's optimizer state. Throws InputError.
void takeOptimizerArrays(Weights& arrays, Project& project);

}  // namespace mantissa
