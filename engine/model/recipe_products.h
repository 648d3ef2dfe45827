#pragma once

#include "engine/model/lowering.h"

namespace mantissa {

/// Lists the model's products and labels their operations, and decides which of them the layers' recipes apply to. A
/// layer in which a recipe for linear layers finds nothing is left with the policy that the recipe is built on.
void findProducts(const Graph& graph, LoweredModel& model);

}  // namespace mantissa
