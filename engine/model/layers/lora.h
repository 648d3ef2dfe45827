#pragma once

// Low-rank adaptation (LoRA): a frozen kernel, plus lora_alpha / lora_rank times the product of two thin trained
// factors. The factors of the variable NAME are lora_NAME_a [..., rank] and lora_NAME_b [rank, outputs].

#include "engine/model/lowering.h"

namespace mantissa {

inline constexpr const char* kLoraRank = "lora_rank";
inline constexpr const char* kLoraAlpha = "lora_alpha";

/// Returns the layer's lora_alpha / lora_rank, or nothing if it does not use LoRA. It looks inside wrappers.
std::optional<double> loraScale(const Layer& layer);

/// Whether a weight's name, "LAYER/WEIGHT", is that of a factor.
bool isLoraFactor(std::string_view name);

/// Adds the product of each pair of factors to its kernel, as Keras does when it saves a model. `weights` has a value
/// for every variable. Returns the layers that use LoRA.
std::vector<std::string> mergeLoraFactors(const Graph& graph, const LoweredModel& model, Weights& weights);

}  // namespace mantissa
