#include "engine/ops/indexing.h"

#include "engine/ops/array_functions.h"
#include "engine/ops/instruction.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

/// Returns the indices counted from the start, and -1 for each that is out of range.
Expr checkedIndices(const Expr& indices, int64_t length) {
    using enum PointwiseFunction;
    const auto count = static_cast<double>(length);
    const Expr given = indices.castLike(TensorType::integers({}));
    const Expr isInRange = apply(And, apply(LessEqual, -count, given), apply(Less, given, count));
    return where(isInRange, apply(Remainder, given, count), -1);
}

/// Returns [ids, width], from a table [rows, width] and ids that checkedIndices() gave.
Expr gatherRows(const Expr& table, const Expr& ids) {
    Program& program = table.program();
    const int64_t count = elementCount(ids.shape());
    const Expr rows = table.isReal() ? ids : apply(PointwiseFunction::Maximum, ids, 0);
    const TensorId y = program.add(table.resultType({count, table.shape()[1]}));
    program.emit(Gather{rows.view({count}).id(), table.id(), y});
    if (table.isReal()) return {program, y};
    return where(apply(PointwiseFunction::Less, ids.view({count, 1}), 0), -INT32_MAX, Expr(program, y));
}

Shape withSize(Shape shape, size_t axis, int64_t size) {
    shape[axis] = size;
    return shape;
}

/// Returns the row-major position of each element that `indices` names, in an array that differs from it only in having
/// `length` elements along the axis. An index that is out of range gives -1.
Expr flatPositions(const Expr& indices, size_t axis, int64_t length) {
    Program& program = indices.program();
    const Expr along = aroundAxis(checkedIndices(indices, length), axis);
    const int64_t outer = along.shape()[0], inner = along.shape()[2];
    const Expr lines = arange(program, outer).view({outer, 1, 1}) * static_cast<double>(length) + along;
    const Expr starts = lines * static_cast<double>(inner);
    const Expr positions = starts + arange(program, inner);
    return where(apply(PointwiseFunction::Less, along, 0), -1, positions);
}

void requireSameRank(const Expr& x, const Expr& indices) {
    if (x.shape().size() != indices.shape().size())
        refuse("the indices are {}, but need as many axes as {}.", describe(indices.shape()), describe(x.shape()));
}

}  // namespace

Expr arange(Program& program, int64_t count) {
    return cumsum({program, program.filled(TensorType::integers({count}), true)}, 0) - 1;
}

Expr aroundAxis(const Expr& x, size_t axis) {
    const Shape shape = x.shape();
    return x.view({elementCount(shape, 0, axis), shape[axis], elementCount(shape, axis + 1, shape.size())});
}

Expr concat(const std::vector<Expr>& parts, size_t axis) {
    const Expr& first = parts.front();
    if (parts.size() == 1) return first;
    Shape whole = withSize(first.shape(), axis, 0);
    Concat op{axis, {}, kNoTensor};
    for (const Expr& part : parts) {
        if (part.shape().size() != whole.size() || withSize(part.shape(), axis, whole[axis]) != whole) {
            refuse("cannot join {} and {}. They may differ only along axis {}.", describe(first.shape()),
                   describe(part.shape()), axis);
        }
        whole[axis] += part.shape()[axis];
        op.parts.push_back(part.id());
    }
    op.y = first.program().add(first.resultType(whole));
    first.program().emit(op);
    return {first.program(), op.y};
}

Expr take(const Expr& x, const Expr& indices, size_t axis) {
    const Shape lines = aroundAxis(x, axis).shape(), chosen = indices.shape();
    const Expr table = transpose(x.view(lines), {1, 0, 2}).view({lines[1], lines[0] * lines[2]});
    const Expr rows = gatherRows(table, checkedIndices(indices, lines[1]));
    Shape shape = x.shape();
    shape.insert(shape.erase(shape.begin() + static_cast<int64_t>(axis)), chosen.begin(), chosen.end());
    return transpose(rows.view({elementCount(chosen), lines[0], lines[2]}), {1, 0, 2}).view(shape);
}

Expr takeAlongAxis(const Expr& x, const Expr& indices, size_t axis) {
    requireSameRank(x, indices);
    const int64_t length = x.shape()[axis];
    const Shape shape = broadcastShapes(withSize(x.shape(), axis, 1), indices.shape());
    const Expr table = broadcastTo(x, withSize(shape, axis, length));
    const Expr positions = flatPositions(broadcastTo(indices, shape), axis, length);
    return gatherRows(table.view({elementCount(table.shape()), 1}), positions).view(shape);
}

Expr scatterAdd(const Expr& x, const Expr& indices, const Expr& updates, size_t axis) {
    requireSameRank(x, indices);
    Program& program = x.program();
    const Shape shape = withSize(x.shape(), axis, indices.shape()[axis]);
    requireWithinLimits(shape);
    const int64_t count = elementCount(shape);
    const Expr positions = flatPositions(broadcastTo(indices, shape), axis, x.shape()[axis]).view({count});
    const Expr rows = broadcastTo(updates, shape).view({count, 1});
    const TensorId sums = program.add(rows.resultType({elementCount(x.shape()), 1}));
    program.emit(ScatterAdd{positions.id(), rows.id(), sums});
    return x + Expr(program, sums).view(x.shape());
}

}  // namespace mantissa
