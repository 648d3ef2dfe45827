#pragma once

#include "engine/io/json.h"
#include "engine/project/training_config.h"

namespace mantissa {

/// Carries over what the model was compiled with, unjudged: a setting that Mantissa lacks stops training, but not
/// inference.
void readCompileConfig(const JsonPlace& compiled, const Graph& graph, bool narrowRange, TrainingConfig& training,
                       LossScaleSettings& lossScale);

/// The optimizer's entry, inside any LossScaleOptimizer.
JsonPlace innerOptimizer(const JsonPlace& compiled);

/// Whether the entry is one of Keras 2's optimizers.legacy, or from before there were others.
bool isLegacyOptimizer(const JsonPlace& optimizer);

}  // namespace mantissa
