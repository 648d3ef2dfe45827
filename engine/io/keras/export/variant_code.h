#pragma once

#include "engine/project/project.h"

namespace mantissa {

enum class Framework { Keras, PyTorch };

inline constexpr Names<Framework, 2> kFrameworks{"framework",
                                                 {{{Framework::Keras, "keras"}, {Framework::PyTorch, "pytorch"}}}};

/// A few lines of Python that give a model the variant's policies and loss scaling. Comments in it say what has no
/// equivalent there. Throws InputError.
std::string variantCode(const Project& project, const Variant& variant, Framework framework);

}  // namespace mantissa
