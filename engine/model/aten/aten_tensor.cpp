#include "engine/model/aten/aten_tensor.h"

#include <algorithm>
#include <numeric>

#include "engine/ops/indexing.h"
#include "engine/support/error.h"
#include "engine/support/text.h"

namespace mantissa {
namespace {

AxisList inverseOf(const AxisList& permutation) {
    AxisList inverse(permutation.size());
    for (size_t i = 0; i < permutation.size(); ++i) inverse.at(permutation[i]) = i;
    return inverse;
}

/// Returns, for each axis of `to`, the place in storage of the elements that it is made from. Returns nothing if a
/// reshape to that shape would merge axes that are not stored side by side.
std::optional<AxisList> storagePlaces(const AtenTensor& x, const Shape& to) {
    const Shape from = x.shape();
    AxisList wide, places(from.size()), result;  // Axes of size 1 take no place.
    for (size_t axis = 0; axis < from.size(); ++axis) {
        if (from[axis] != 1) wide.push_back(axis);
    }
    for (size_t next = 0; const size_t axis : x.layout()) places[axis] = from[axis] == 1 ? 0 : next++;

    int64_t taken = 1, given = 1;
    for (size_t next = 0, place = 0; const int64_t size : to) {
        if (taken == given && size != 1) {
            place = places[wide[next]];
            taken *= from[wide[next++]];
        }
        for (given *= size; taken < given; taken *= from[wide[next++]]) {
            if (places[wide[next]] != places[wide[next - 1]] + 1) return std::nullopt;
        }
        result.push_back(place);
    }
    return result;
}

}  // namespace

AtenTensor AtenTensor::inLayout(const Expr& stored, const AxisList& layout) {
    return {stored, inverseOf(layout)};
}

AxisList AtenTensor::layout() const {
    return inverseOf(order_);
}

Shape AtenTensor::shape() const {
    const Shape stored = stored_.shape();
    Shape sizes;
    for (const size_t axis : order_) sizes.push_back(stored[axis]);
    return sizes;
}

AtenTensor AtenTensor::permuted(const AxisList& axes) const {
    if (!std::ranges::is_permutation(axes, order_))
        refuse("the axes {} do not suit {}.", joined(axes), describe(shape()));
    AxisList order;
    for (const size_t axis : axes) order.push_back(order_[axis]);
    return {stored_, order};
}

AtenTensor AtenTensor::reshaped(const Shape& shape) const {
    requireWithinLimits(shape);
    if (elementCount(shape) != count()) refuse("cannot view {} as {}.", describe(this->shape()), describe(shape));
    const std::optional<AxisList> places = storagePlaces(*this, shape);
    if (!places) return dense().view(shape);
    AxisList layout = axesUpTo(shape.size());
    std::ranges::stable_sort(layout, {}, [&](size_t axis) { return (*places)[axis]; });
    Shape stored;
    for (const size_t axis : layout) stored.push_back(shape[axis]);
    return inLayout(stored_.view(stored), layout);
}

AtenTensor AtenTensor::withRank(size_t rank) const {
    Shape sizes = shape();
    if (sizes.size() > rank) refuse("{} has more than {} axes.", describe(sizes), rank);
    sizes.insert(sizes.begin(), rank - sizes.size(), 1);
    return reshaped(sizes);
}

AtenTensor AtenTensor::expanded(const Shape& shape) const {
    requireWithinLimits(shape);
    if (elementCount(shape) == 0) refuse("cannot expand to {}, which is empty.", describe(shape));
    const AtenTensor aligned = withRank(shape.size());
    Shape stored;
    for (const size_t axis : aligned.layout()) stored.push_back(shape[axis]);
    return aligned.with(broadcastTo(aligned.stored_, stored));
}

AtenTensor AtenTensor::sliced(size_t axis, int64_t start, int64_t length, int64_t step) const {
    if (start < 0 || length < 1 || step < 1 || start + (length - 1) * step >= size(axis))
        refuse("cannot take {} elements from {} on along axis {} of {}.", length, start, axis, describe(shape()));
    return with(slice(stored_, order_[axis], start, length, step));
}

AxisList AtenTensor::storedAxes(const AxisList& axes) const {
    AxisList stored;
    for (const size_t axis : axes) stored.push_back(order_.at(axis));
    std::ranges::sort(stored);
    return stored;
}

AxisList axesUpTo(size_t rank) {
    AxisList axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
}

AxisList withAxesLast(size_t rank, const AxisList& last) {
    AxisList axes = axesUpTo(rank);
    std::erase_if(axes, [&](size_t axis) { return std::ranges::count(last, axis) > 0; });
    axes.insert(axes.end(), last.begin(), last.end());
    return axes;
}

AtenTensor concatenated(const AtenTensors& parts, size_t axis) {
    const AtenTensor& largest = *std::ranges::max_element(parts, {}, &AtenTensor::count);
    std::vector<Expr> stored;
    for (const AtenTensor& part : parts) stored.push_back(part.storedAs(largest.layout()));
    return largest.with(concat(stored, largest.order().at(axis)));
}

AtenTensor takenAt(const AtenTensor& x, size_t axis, const std::vector<double>& positions) {
    Program& program = x.stored().program();
    const Expr indices(program, program.constant(TensorType::integers({std::ssize(positions)}), positions));
    return x.with(take(x.stored(), indices, x.order().at(axis)));
}

Expr filledWith(Program& program, TensorType type, const Shape& shape, double value) {
    type.shape = {1};
    if (!type.isReal()) value = std::isnan(value) ? 0 : std::clamp<double>(std::trunc(value), -INT32_MAX, INT32_MAX);
    return AtenTensor(Expr(program, program.constant(type, {value})).view({})).expanded(shape).stored();
}

}  // namespace mantissa
