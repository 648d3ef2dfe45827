#pragma once

#include "engine/support/enum_names.h"

namespace mantissa {

/// Whose arithmetic a variant follows. The rules of each are in engine/model/frameworks.
enum class Framework {
    /// No framework's: float32 inside every operation, and a skipped step changes nothing.
    Ideal,
    Keras,
};

inline constexpr Names<Framework, 2> kFrameworks{"framework",
                                                 {{{Framework::Keras, "keras"}, {Framework::Ideal, "ideal"}}}};

}  // namespace mantissa
