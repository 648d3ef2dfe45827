#pragma once

#include "engine/io/keras/export/layer_config.h"
#include "engine/project/training_config.h"

namespace mantissa {

struct ExportedOptimizer {
    /// Without any LossScaleOptimizer.
    Configured inner;
    /// The settings of one, if the scale is dynamic.
    std::optional<Config> scaler{};
};

/// Throws InputError for a wrong setting.
ExportedOptimizer exportOptimizer(const TrainingConfig& training, const Variant& variant, bool narrowRange,
                                  ExportNotes& notes);

/// The arguments of compile(). Throws InputError for a wrong loss.
Config compileConfigOf(const ExportedOptimizer& optimizer, const TrainingConfig& training, const Graph& graph,
                       ExportNotes& notes);

}  // namespace mantissa
