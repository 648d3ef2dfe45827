#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// Returns Python that defines apply_policies() and train_step(). The variant's policies are ones that PyTorch has, and
/// its loss scale mode is not Auto. Throws InputError.
std::string torchPolicyCode(const Project& project, const Variant& variant, bool allowsTf32);

}  // namespace mantissa
