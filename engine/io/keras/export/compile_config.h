#pragma once

// Writes the arguments of model.compile(): the optimizer, loss scaling and the losses.

#include "engine/io/keras/conversion_notes.h"
#include "engine/model/graph.h"
#include "engine/project/training_config.h"

namespace mantissa {

struct ExportedOptimizer {
    /// The optimizer itself, without any LossScaleOptimizer.
    ClassConfig inner;
    /// The settings of the LossScaleOptimizer around it, if the loss scale is dynamic.
    std::optional<Config> scaler{};
};

/// `scalesByDefault` is whether the model uses a format like float16, which needs loss scaling. Throws InputError for a
/// wrong setting.
ExportedOptimizer exportOptimizer(const TrainingConfig& training, const Variant& variant, bool scalesByDefault,
                                  ConversionNotes& notes);

/// Returns the model's "compile_config". Throws InputError for a wrong loss.
Config exportCompileConfig(const ExportedOptimizer& optimizer, const TrainingConfig& training, const Graph& graph,
                           ConversionNotes& notes);

}  // namespace mantissa
