#pragma once

// Einstein summation, as transposes around matrix products.

#include <string>

#include "engine/ops/expression.h"

namespace mantissa {

/// A tensor with a different letter for each of its axes.
struct Labelled {
    Expr tensor;
    std::string axes;
};

/// Returns the letters of `part` that are in `other`.
std::string commonLetters(std::string part, const std::string& other);

/// Transposes x so that its axes are `wanted`.
Expr inAxisOrder(const Labelled& x, const std::string& wanted);

/// As numpy.einsum, but that an operand may not name an axis twice. The operands are multiplied from left to right.
/// Throws InputError.
Expr einsum(const std::string& subscripts, const std::vector<Expr>& operands);

}  // namespace mantissa
