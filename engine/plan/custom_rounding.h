#pragma once

#include "engine/model/lowering.h"
#include "engine/numerics/random.h"

namespace mantissa {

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
