#pragma once

// NumPy's functions over axes, as operations of a Program. Axes count from 0, and lists of them are in ascending order.

#include <functional>

#include "engine/ops/expression.h"

namespace mantissa {

// A reduction keeps its axes, with size 1. It accumulates in at least float32, and rounds once.
Expr sum(const Expr& x, const std::vector<size_t>& axes);
Expr mean(const Expr& x, const std::vector<size_t>& axes);
Expr amax(const Expr& x, const std::vector<size_t>& axes);
Expr amin(const Expr& x, const std::vector<size_t>& axes);
Expr argmax(const Expr& x, size_t axis);
Expr argmin(const Expr& x, size_t axis);
/// Returns 0, 1, ... for every axis of x.
std::vector<size_t> allAxes(const Expr& x);

Expr cumsum(const Expr& x, size_t axis);
/// Along the last axis, as one operation.
Expr softmax(const Expr& x);

Expr broadcastTo(const Expr& x, const Shape& shape);
/// Axis i of the result is axis order[i] of x. It copies nothing if only axes of size 1 move.
Expr transpose(const Expr& x, const std::vector<size_t>& order);
/// Returns `length` elements along an axis: those at start, start + step, and so on. The step may be negative.
Expr slice(const Expr& x, size_t axis, int64_t start, int64_t length, int64_t step = 1);

/// Applies work(rows) to x as [rows, features], where the features are the given axes.
TensorId applyOverAxes(Program& program, TensorId x, const std::vector<size_t>& axes,
                       const std::function<TensorId(TensorId)>& work);

struct MatMulOptions {
    bool transposeB = false;
    bool isQuantizable = true;  // See MatMul.
};

/// Multiplies over the last two axes, of which each operand has at least two, and broadcasts the others. Throws
/// InputError.
Expr matmul(const Expr& a, const Expr& b, const MatMulOptions& options = {});

}  // namespace mantissa
