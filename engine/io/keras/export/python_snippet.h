#pragma once

#include "engine/project/project.h"

namespace mantissa {

enum class Framework { Keras, PyTorch };

inline constexpr Names<Framework, 2> kFrameworks{"framework",
                                                 {{{Framework::Keras, "keras"}, {Framework::PyTorch, "pytorch"}}}};

/// Returns a Python snippet that gives a Keras or PyTorch model the variant's policies and loss scaling. Its comments
/// say what has no equivalent in that framework. Throws InputError.
std::string variantCode(const Project& project, const Variant& variant, Framework framework);

}  // namespace mantissa
