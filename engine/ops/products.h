#pragma once

#include <optional>

#include "engine/ops/instruction.h"

namespace mantissa {

/// The parts that a MatMul and a Conv share.
struct ProductParts {
    std::array<TensorId*, 2> operands;
    TensorId *result, *bias;
    ProductLabel* label;
};

/// Returns nothing for any other operation.
std::optional<ProductParts> partsOfProduct(Operation& operation);

/// Returns each operand's shape as [outer, length, inner], where the product sums over the middle axis. In a
/// convolution that is the channels of one group, or the pixels for the kernel's gradient.
std::array<Shape, 2> reductionShapesOf(const Program& program, const Operation& product);

/// Counts the multiplications in a forward operation's products. Its backward pass has twice as many.
double multiplicationsOf(const Program& program, const Operation& operation);

}  // namespace mantissa
