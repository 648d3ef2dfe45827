#pragma once

// Converts between OptimizerState and Keras's flat list optimizer.variables, which holds a few scalars (iterations,
// learning rate) and then the slots (momentum, velocity) of the trainable variables.

#include "engine/io/keras/version.h"
#include "engine/model/config_value.h"
#include "engine/project/optimizer_state.h"

namespace mantissa {

/// The number of scalars that Keras 3's LossScaleOptimizer puts at the front of the list: two that it does not use, its
/// count of good steps and its scale.
inline constexpr size_t kLossScalerScalars = 4;

/// Everything that determines the order of the list.
struct OptimizerListSpec {
    ClassConfig optimizer;
    /// The trainable variables in Keras's order, with their shapes.
    std::vector<std::pair<std::string, Shape>> variables;
    KerasVersion version;
    bool scalesLoss = false;  // Whether a LossScaleOptimizer wraps the optimizer.
    bool isLegacy = false;    // Whether the optimizer is one of Keras 2's optimizers.legacy.
};

/// Returns whether a list saved by Keras 3 begins with a LossScaleOptimizer's variables. The compile settings do not
/// tell, since they omit the wrapper that Keras adds by itself under mixed_float16.
bool startsWithLossScaler(const std::vector<const Array*>& saved);

/// Returns the constant learning rate in a list that readOptimizerState() has accepted, or nothing for Keras 2 or a
/// schedule. It may differ from the compiled rate, since a callback can change it.
std::optional<double> savedLearningRate(const OptimizerListSpec& listSpec, const std::vector<const Array*>& saved);

/// Returns nothing if training has not begun. Throws InputError if the list does not match the optimizer and the model.
std::optional<OptimizerState> readOptimizerState(const OptimizerListSpec& listSpec,
                                                 const std::vector<const Array*>& saved);

/// Returns the list that Keras 3 would save. `initialScale` is used if the state has no loss scale. Throws InputError.
std::vector<Array> listOptimizerState(const OptimizerListSpec& listSpec, const OptimizerState& state,
                                      double initialScale);

}  // namespace mantissa
