#pragma once

// An optimizer's state as Keras lists it: a few numbers, and then the slots of the trainable variables.

#include "engine/io/keras/version.h"
#include "engine/model/value.h"
#include "engine/project/optimizer_state.h"

namespace mantissa {

/// A LossScaleOptimizer of Keras 3 puts its own in front: two that it does not use, its good steps and its scale.
inline constexpr size_t kLossScalerNumbers = 4;

/// All that the order of the list depends on.
struct OptimizerListing {
    Configured optimizer;
    /// The trainable variables in Keras's order, with their shapes.
    std::vector<std::pair<std::string, Shape>> variables;
    KerasVersion version;
    bool scalesLoss = false;  // Whether a LossScaleOptimizer is around it.
    bool isLegacy = false;    // Whether it is one of Keras 2's optimizers.legacy.
};

/// Whether a list of Keras 3 begins with a LossScaleOptimizer's variables. The compile settings do not tell: they omit
/// the wrapper that Keras adds by itself under mixed_float16.
bool startsWithLossScaler(const std::vector<const Array*>& saved);

/// The constant rate in a list that fits. A callback may have changed it since the model was compiled.
std::optional<double> savedLearningRate(const OptimizerListing& listing, const std::vector<const Array*>& saved);

/// Empty if training has not begun. Throws InputError if the list does not fit.
std::optional<OptimizerState> readOptimizerState(const OptimizerListing& listing,
                                                 const std::vector<const Array*>& saved);

/// For Keras 3. `firstScale` stands in where the state has no loss scale. Throws InputError.
std::vector<Array> listOptimizerState(const OptimizerListing& listing, const OptimizerState& state, double firstScale);

}  // namespace mantissa
