#pragma once

// What operand formats and custom policies add to a program, once its gradients have been derived.

#include "engine/model/lowering.h"
#include "engine/numerics/random.h"

namespace mantissa {

/// Puts a Quantize before each operand of the products and convolutions of layers that have an operand format. A
/// layer's three products sum along different axes, so each gets blocks of its own.
void narrowOperands(Program& program, const Graph& graph, const LayerPolicies& policies);

struct RoundingOptions {
    RandomKey key;
    int64_t rows;
    bool gradientsMaySaturate;
};

/// Where a tensor has a rounding rule of its own, makes its operation write float32, and adds a Round.
void separateRounding(Program& program, const Graph& graph, const std::vector<NamedTensor>& inputs,
                      const RoundingOptions& options);

}  // namespace mantissa
