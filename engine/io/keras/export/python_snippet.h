#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// The library that a snippet is written for.
enum class CodeTarget { Keras, PyTorch };

inline constexpr Names<CodeTarget, 2> kCodeTargets{"framework",
                                                   {{{CodeTarget::Keras, "keras"}, {CodeTarget::PyTorch, "pytorch"}}}};

/// Returns a Python snippet that gives a Keras or PyTorch model the variant's policies and loss scaling. Its comments
/// say what has no equivalent in that framework. Throws InputError.
std::string variantCode(const Project& project, const Variant& variant, CodeTarget target);

}  // namespace mantissa
