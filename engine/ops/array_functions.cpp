#include "engine/ops/array_functions.h"

#include <algorithm>
#include <numeric>

#include "engine/ops/instruction.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

Shape reducedShape(Shape shape, const std::vector<size_t>& axes) {
    for (const size_t axis : axes) shape[axis] = 1;
    return shape;
}

/// Returns [outer, length, inner], with the axes [first, last) in the middle.
Shape aroundAxes(const Shape& shape, size_t first, size_t last) {
    return {elementCount(shape, 0, first), elementCount(shape, first, last), elementCount(shape, last, shape.size())};
}

/// Reduces the axes [first, last). Returns the values, or else their positions.
Expr extremum(const Expr& x, size_t first, size_t last, bool isMaximum, bool wantsIndices) {
    Program& program = x.program();
    Shape result = x.shape();
    const Shape lines = aroundAxes(result, first, last), reduced{lines[0], 1, lines[2]};
    const Extremum op{isMaximum, x.view(lines).id(), program.add(x.resultType(reduced)),
                      wantsIndices ? program.add(TensorType::integers(reduced)) : kNoTensor};
    program.emit(op);
    std::ranges::fill(std::span(result).subspan(first, last - first), 1);
    return Expr(program, wantsIndices ? op.indices : op.y).view(result);
}

/// Reduces each run of adjacent axes in turn.
Expr extremumOverAxes(Expr x, const std::vector<size_t>& axes, bool isMaximum) {
    for (size_t first = 0, last = 0; first < axes.size(); first = last) {
        while (last < axes.size() && axes[last] - axes[first] == last - first) ++last;
        x = extremum(x, axes[first], axes[last - 1] + 1, isMaximum, false);
    }
    return x;
}

}  // namespace

Expr sum(const Expr& x, const std::vector<size_t>& axes) {
    return {x.program(), x.program().sum({x.id()}, x.resultType(reducedShape(x.shape(), axes)))};
}

Expr mean(const Expr& x, const std::vector<size_t>& axes) {
    const Expr real = x.isReal() ? x : x.widened();
    const Shape reduced = reducedShape(x.shape(), axes);
    const double share = static_cast<double>(elementCount(reduced)) / static_cast<double>(elementCount(x.shape()));
    return {x.program(), x.program().sum({real.id()}, real.resultType(reduced), {share})};
}

Expr amax(const Expr& x, const std::vector<size_t>& axes) {
    return extremumOverAxes(x, axes, true);
}

Expr amin(const Expr& x, const std::vector<size_t>& axes) {
    return extremumOverAxes(x, axes, false);
}

Expr argmax(const Expr& x, size_t axis) {
    return extremum(x, axis, axis + 1, true, true);
}

Expr argmin(const Expr& x, size_t axis) {
    return extremum(x, axis, axis + 1, false, true);
}

std::vector<size_t> allAxes(const Expr& x) {
    std::vector<size_t> axes(x.shape().size());
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
}

Expr cumsum(const Expr& x, size_t axis) {
    const Shape lines = aroundAxes(x.shape(), axis, axis + 1);
    const TensorId y = x.program().add(x.resultType(lines));
    x.program().emit(CumulativeSum{false, x.view(lines).id(), y});
    return Expr(x.program(), y).view(x.shape());
}

Expr softmax(const Expr& x) {
    const TensorId y = x.program().add(x.resultType(x.shape()));
    x.program().emit(Softmax{x.id(), y});
    return {x.program(), y};
}

Expr broadcastTo(const Expr& x, const Shape& shape) {
    Shape aligned = x.shape();
    if (broadcastShapes(aligned, shape) != shape)
        refuse("cannot broadcast {} to {}.", describe(aligned), describe(shape));
    if (elementCount(aligned) == elementCount(shape)) return x.view(shape);
    aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
    return {x.program(), x.program().sum({x.view(aligned).id()}, x.resultType(shape))};
}

Expr transpose(const Expr& x, const std::vector<size_t>& order) {
    Shape shape;
    std::vector<size_t> moved;
    for (const size_t axis : order) {
        if (shape.emplace_back(x.shape()[axis]) != 1) moved.push_back(axis);
    }
    if (std::ranges::is_sorted(moved)) return x.view(shape);
    return Expr(x.program(), x.program().transpose(x.id(), order)).computedIn(x.resultType({}));
}

Expr slice(const Expr& x, size_t axis, int64_t start, int64_t length, int64_t step) {
    Program& program = x.program();
    Shape shape = x.shape();
    if (step < 0) {
        const Expr reversed = Expr(program, program.reversed(x.id(), axis)).computedIn(x.resultType({}));
        return slice(reversed, axis, shape[axis] - 1 - start, length, -step);
    }
    if (length == shape[axis]) return x;
    shape[axis] = length;
    const TensorId y = program.add(x.resultType(shape));
    program.emit(Slice{axis, start, x.id(), y, length == 1 ? 1 : step});
    return {program, y};
}

TensorId applyOverAxes(Program& program, TensorId x, const std::vector<size_t>& axes,
                       const std::function<TensorId(TensorId)>& work) {
    const size_t rank = program.shape(x).size();
    std::vector<size_t> order(rank), inverseOrder(rank);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order, [&](size_t axis) { return std::ranges::count(axes, axis) == 0; });
    for (size_t axis = 0; axis < rank; ++axis) inverseOrder[order[axis]] = axis;
    const bool isInOrder = std::ranges::is_sorted(order);
    if (!isInOrder) x = program.transpose(x, order);

    const Shape shape = program.shape(x);
    const int64_t width = elementCount(shape, rank - axes.size(), rank);
    const TensorId result = program.view(work(program.view(x, {elementCount(shape) / width, width})), shape);
    return isInOrder ? result : program.transpose(result, inverseOrder);
}

Expr matmul(const Expr& a, const Expr& b, const MatMulOptions& options) {
    Program& program = a.program();
    const Shape left = a.shape(), right = b.shape();
    const int64_t rows = left.end()[-2], depth = left.back(), columns = right.end()[options.transposeB ? -2 : -1];
    if (right.end()[options.transposeB ? -1 : -2] != depth) {
        refuse("cannot multiply {} by {}. The axes that are summed over must be of one size.", describe(left),
               describe(right));
    }
    const Expr& lead = !b.isReal() || (a.isReal() && a.format().holds(b.format())) ? a : b;
    const bool leads = lead.isReal() && (!a.isReal() || lead.format().holds(a.format()));
    const TensorType type = leads ? lead.resultType({}) : TensorType{};
    const Shape batch = broadcastShapes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
    const auto withBatchAxes = [&](int64_t height, int64_t width) {
        Shape shape = batch;
        shape.insert(shape.end(), {height, width});
        return shape;
    };
    // One matrix on the right is multiplied by all the rows on the left at once.
    const bool isShared = elementCount(right, 0, right.size() - 2) == 1;
    const auto operand = [&](const Expr& given, const Shape& shape) {
        const Expr real = given.isReal() ? given : given.castLike(type);
        const int64_t height = shape.end()[-2], width = shape.back();
        if (isShared) return real.view({elementCount(shape) / width, width}).id();
        return broadcastTo(real, withBatchAxes(height, width)).view({elementCount(batch), height, width}).id();
    };
    MatMul op{.a = operand(a, left),
              .b = operand(b, right),
              .y = kNoTensor,
              .transposeB = options.transposeB,
              .isQuantizable = options.isQuantizable};
    const TensorId y = program.add(lead.computedIn(type).resultType(withBatchAxes(rows, columns)));
    op.y = program.view(
        y, isShared ? Shape{elementCount(batch) * rows, columns} : Shape{elementCount(batch), rows, columns});
    program.emit(op);
    return {program, y};
}

}  // namespace mantissa
