#pragma once

#include <optional>
#include <string>

#include "engine/ops/operations.h"

namespace mantissa::gpu {

/// Returns the reason, if there is one, why no GPU runs a layer's recurrent product and its cell as one kernel.
std::optional<std::string> whyStepIsNotFused(const Recurrence& recurrence, const std::vector<TensorType>& tensors);

}  // namespace mantissa::gpu
