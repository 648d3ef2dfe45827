#pragma once

#include "engine/support/enum_names.h"

namespace mantissa {

/// Whose arithmetic a variant follows. The rules of each are in engine/model/frameworks.
enum class Framework {
    /// No framework's: float32 inside every operation, and a skipped step changes nothing.
    Ideal,
    Keras,
    PyTorch,
};

inline constexpr Names<Framework, 3> kFrameworks{
    "framework", {{{Framework::Keras, "keras"}, {Framework::PyTorch, "pytorch"}, {Framework::Ideal, "ideal"}}}};

}  // namespace mantissa
