#pragma once

#include "engine/files/project.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Runs every row of `inputs` through the model, a batch at a time, and returns each output whole.
std::vector<NamedArray> predict(const Project& project, const Policies& policies, const Batch& inputs, Backend& backend,
                                Mode mode = Mode::Infer);

}  // namespace mantissa
