#pragma once

// NumPy's functions that join and index arrays, as operations of a Program. An index may count from the end.

#include "engine/ops/expression.h"

namespace mantissa {

/// Returns the integers 0 to count - 1.
Expr arange(Program& program, int64_t count);
/// Returns x as [outer, length, inner], with the axis in the middle.
Expr aroundAxis(const Expr& x, size_t axis);

/// The parts have one type. Throws InputError.
Expr concat(const std::vector<Expr>& parts, size_t axis);

// As in JAX, an index that is out of range reads NaN, or the lowest integer, and writes nothing.

/// The axes of `indices` take the place of `axis`.
Expr take(const Expr& x, const Expr& indices, size_t axis);
/// `indices` has the rank of x, and the other axes of the two are broadcast. Throws InputError.
Expr takeAlongAxis(const Expr& x, const Expr& indices, size_t axis);
/// Returns x, with each of `updates` added to the element that takeAlongAxis() would read for it. Throws InputError.
Expr scatterAdd(const Expr& x, const Expr& indices, const Expr& updates, size_t axis);

}  // namespace mantissa
