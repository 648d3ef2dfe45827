#pragma once

// Keeping a project's optimizer state in step with its weights and its optimizer.

#include "engine/project/project.h"

namespace mantissa {

/// After the weights have changed. `newName` gives each weight's name now, or nothing if it has gone.
void moveSlots(Project& project, const std::function<std::string(const std::string&)>& newName);

/// `className` is that of the optimizer that built the state up. Others have slots of the same names but other
/// meanings.
void dropStateOfOtherOptimizer(Project& project, const std::string& className);

/// For the user, if training does not start afresh.
std::optional<std::string> describeCarriedOptimizer(const Project& project);

/// The state as arrays that can lie among the weights, named "#optimizer/CLASS/...".
std::vector<NamedArray> optimizerArrays(const Project& project);

/// Takes any such arrays out, and makes them the project's state. Throws InputError.
void takeOptimizerArrays(Weights& arrays, Project& project);

}  // namespace mantissa
