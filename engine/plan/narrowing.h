#pragma once

// What operand formats and custom policies add to a program, once its gradients have been derived.

#include "engine/model/lowering.h"
#include "engine/numerics/random.h"

namespace mantissa {

/// Inserts a Quantize before each operand of the matmuls and convolutions of layers that have an operand format. A
/// layer's forward product and its two gradient products reduce along different axes, so each gets its own blocks. It
/// runs after the gradients have been derived.
void quantizeOperands(Program& program, const Graph& graph, const LayerPolicies& policies);

struct RoundingOptions {
    RandomKey key;
    int64_t rows;
    bool gradientsMaySaturate;
};

/// Kernels round only to nearest. So for each tensor with any other rounding rule, this makes its operation write
/// float32, and inserts a Round. It runs after the gradients have been derived.
void insertRoundOps(Program& program, const Graph& graph, const std::vector<NamedTensor>& inputs,
                    const RoundingOptions& options);

}  // namespace mantissa
