#pragma once

#include "engine/model/lowering.h"

namespace mantissa {

/// Inserts a Quantize before each operand of the matmuls and convolutions of layers that have an operand format. A
/// layer's forward product and its two gradient products reduce along different axes, so each gets its own blocks. It
/// runs after the gradients have been derived.
void quantizeOperands(Program& program, const Graph& graph, const LayerPolicies& policies);

}  // namespace mantissa
