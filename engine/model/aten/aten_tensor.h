#pragma once

#include "engine/ops/array_functions.h"

namespace mantissa {

using AxisList = std::vector<size_t>;

/// A tensor as PyTorch sees it, whose axes may be stored in another order. So a permute costs nothing, images stay
/// channels-last from one convolution to the next, and attention's heads never move.
class AtenTensor {
public:
    AtenTensor(const Expr& dense) : AtenTensor(dense, allAxes(dense)) {}
    /// Axis i is axis order[i] of `stored`.
    AtenTensor(const Expr& stored, AxisList order) : stored_(stored.program(), stored.id()), order_(std::move(order)) {}
    /// Axis i of `stored` is axis layout[i] of the result.
    static AtenTensor inLayout(const Expr& stored, const AxisList& layout);

    const Expr& stored() const { return stored_; }
    const AxisList& order() const { return order_; }
    /// Returns the axes in the order in which they are stored.
    AxisList layout() const;
    Shape shape() const;
    size_t rank() const { return order_.size(); }
    int64_t size(size_t axis) const { return stored_.shape().at(order_.at(axis)); }
    int64_t count() const { return elementCount(stored_.shape()); }
    bool isReal() const { return stored_.isReal(); }
    TensorType type() const { return stored_.resultType({}); }

    /// Returns another tensor that is stored with its axes in the same order.
    AtenTensor with(const Expr& stored) const { return {stored, order_}; }
    AtenTensor castLike(const TensorType& type) const { return with(stored_.castLike(type)); }
    /// These two move the elements, unless they are in that order already.
    Expr dense() const { return transpose(stored_, order_); }
    Expr storedAs(const AxisList& layout) const { return permuted(layout).dense(); }

    AtenTensor permuted(const AxisList& axes) const;
    /// It copies nothing if the axes that are merged lie side by side in storage. Throws InputError.
    AtenTensor reshaped(const Shape& shape) const;
    /// Puts axes of size 1 in front, as broadcasting does.
    AtenTensor withRank(size_t rank) const;
    AtenTensor expanded(const Shape& shape) const;
    /// Throws InputError unless the part is inside the tensor, and is not empty.
    AtenTensor sliced(size_t axis, int64_t start, int64_t length, int64_t step = 1) const;
    /// Returns where these axes are in storage, in ascending order.
    AxisList storedAxes(const AxisList& axes) const;

private:
    Expr stored_;
    AxisList order_;
};

using AtenTensors = std::vector<AtenTensor>;

AxisList axesUpTo(size_t rank);
/// Returns every axis, with the given ones moved to the end.
AxisList withAxesLast(size_t rank, const AxisList& last);
/// Returns the layout [batch, spatial axes..., channels].
inline AxisList channelsLast(size_t rank) {
    return withAxesLast(rank, {1});
}
/// The parts have one type.
AtenTensor concatenated(const AtenTensors& parts, size_t axis);
/// Returns the slices along an axis that these positions name.
AtenTensor takenAt(const AtenTensor& x, size_t axis, const std::vector<double>& positions);
/// Emits a tensor whose elements are all `value`, rounded to its type.
Expr filledWith(Program& program, TensorType type, const Shape& shape, double value);

}  // namespace mantissa
