#pragma once

#include "engine/files/export/export_settings.h"
#include "engine/training/recipe.h"

namespace mantissa {

struct ExportedOptimizer {
    /// Without any LossScaleOptimizer.
    Configured inner;
    /// The settings of one, if the scale is dynamic.
    std::optional<Config> scaler{};
};

/// Throws InputError for a wrong setting.
ExportedOptimizer exportOptimizer(const Recipe& recipe, const Variant& variant, bool narrowRange, ExportNotes& notes);

/// The arguments of compile(). Throws InputError for a wrong loss.
Config compileConfigOf(const ExportedOptimizer& optimizer, const Recipe& recipe, const Graph& graph,
                       ExportNotes& notes);

}  // namespace mantissa
