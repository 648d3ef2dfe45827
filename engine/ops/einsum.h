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

/// Multiplies two tensors in one matrix product, and returns the axes `output`. An axis is of one size in both, and
/// one that only one of them has must be in the output.
Expr contract(const Labelled& a, const Labelled& b, const std::string& output);

/// As numpy.einsum, but that an operand may not name an axis twice. The operands are multiplied from left to right.
/// Throws InputError.
Expr einsum(const std::string& subscripts, const std::vector<Expr>& operands);

}  // namespace mantissa
