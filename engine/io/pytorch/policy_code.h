#pragma once

#include "engine/io/pytorch/recipe_code.h"
#include "engine/project/project.h"

namespace mantissa {

/// Returns Python that defines apply_policies() and train_step(). The variant's policies are ones that PyTorch has,
/// without recipes, and its loss scale mode is not Auto. Throws InputError.
std::string torchPolicyCode(const Project& project, const Variant& variant, bool allowsTf32,
                            const LibraryConversions& recipes);

/// Returns what that code does to a model that came from PyTorch, as JSON for `mantissa.apply`. It is null if PyTorch
/// lacks one of the policies.
Value torchPolicySettings(const Graph& graph, const Policies& given);

}  // namespace mantissa
