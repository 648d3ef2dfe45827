#pragma once

// Reads the saved arguments of model.compile(): the optimizer, loss scaling and the losses.

#include "engine/io/json.h"
#include "engine/project/training_config.h"

namespace mantissa {

/// Copies the compile settings into `training` and `lossScale` without validating them, so that an unsupported setting
/// stops training but not inference. `scalesByDefault` is whether the model uses a format like float16, which needs
/// loss scaling.
void readCompileConfig(const JsonCursor& compiled, const Graph& graph, bool scalesByDefault, TrainingConfig& training,
                       LossScaleSettings& lossScale);

/// Returns the optimizer's entry, inside any LossScaleOptimizer.
JsonCursor innerOptimizer(const JsonCursor& compiled);

/// Returns whether the entry is one of Keras 2's optimizers.legacy, or comes from a release that had only those.
bool isLegacyOptimizer(const JsonCursor& optimizer);

}  // namespace mantissa
