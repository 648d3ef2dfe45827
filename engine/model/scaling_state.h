#pragma once

// The state of float8 with delayed scaling. Each product has a history of largest magnitudes (amax) for its input, its
// kernel and its output's gradient, and in Keras a scale for each too. That state exists only under some policies, so
// it is kept apart from the variables, which every policy shares. It is saved with the weights.

#include <array>
#include <string_view>

#include "engine/model/lowering.h"

namespace mantissa {

/// The tensors that a product scales, under Keras's names and in its order.
inline constexpr std::array<std::string_view, 3> kScaledTensors{"inputs", "kernel", "outputs_grad"};
inline constexpr std::string_view kScaleSuffix = "_scale", kHistorySuffix = "_amax_history";
/// The largest magnitude in the batches that are accumulated towards the next update.
inline constexpr std::string_view kAccumulatedAmaxSuffix = "_amax_accumulated";

inline constexpr const char* kAmaxHistoryLength = "amax_history_length";
inline constexpr int64_t kDefaultAmaxHistoryLength = 1024;

/// Whether a weight's name is that of a scale or a history.
bool isScalingState(std::string_view name);

/// Returns the saved value of a scale or a history if it fits, and otherwise the value that it starts from.
Array initialScalingState(const Variable& state, const Weights& saved);

/// Returns Keras's scales and histories, and then the histories of other recipes.
std::vector<Variable> allScalingState(const LoweredModel& model);

/// Returns the variables and the scaling state in Keras's order, where each product's state follows its bias.
std::vector<const Variable*> variablesAndScalingState(const LoweredModel& model);

}  // namespace mantissa
