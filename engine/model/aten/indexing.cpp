// The ATen operations that choose elements by tensors of indices, and sorting.

#include "engine/ops/indexing.h"
#include "engine/model/aten/aten_call.h"
#include "engine/ops/operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

AtenTensor indicesIn(const AtenCall& call, const std::string& name) {
    const AtenTensor indices = call.tensor(name);
    if (indices.isReal()) refuse("its {} must be integers.", name);
    return indices;
}

AtenTensor embedded(AtenCall& call) {
    const AtenTensor table = call.tensor("weight");
    const Expr ids = indicesIn(call, "indices").dense();
    if (table.rank() != 2 || !table.isReal())
        refuse("its weight is {}, but must be a matrix of floats.", describe(table.shape()));
    if (call.flag("scale_grad_by_freq") && call.scope.training) refuse("scale_grad_by_freq is not supported.");
    Shape shape = ids.shape();
    shape.push_back(table.size(1));
    const Expr rows(call.program, call.program.add(table.stored().resultType(shape)));
    call.program.emit(Gather{ids.id(), table.dense().id(), rows.id()});

    const double padding = call.real("padding_idx", -1);
    if (padding < 0 || !call.scope.training) return rows;
    shape.back() = 1;
    return where(apply(PointwiseFunction::Equal, ids.view(shape), padding),
                 apply(PointwiseFunction::StopGradient, rows), rows);
}

/// x[i, :, j], with tensors for indices: x as a table whose rows are the elements that the indices can name.
struct AdvancedIndex {
    AxisList layout;   // The indexed axes, and then the others.
    Shape rest;        // The sizes of those others.
    Expr table, rows;  // The rows have the broadcast shape of the indices.
    /// The axes of [rows' axes, the others] in the order of x[...], where adjacent indices stay in their place.
    AxisList resultOrder;

    static AdvancedIndex of(const AtenCall& call, const AtenTensor& x) {
        AxisList indexed;
        std::optional<Expr> rows;
        for (size_t axis = 0; const std::optional<AtenTensor>& index : call.optionalTensors("indices")) {
            if (index && index->isReal()) refuse("its indices must be integers.");
            if (index) {
                const auto size = static_cast<double>(x.size(indexed.emplace_back(axis)));
                const Expr given = index->dense(),
                           position = where(apply(PointwiseFunction::Less, given, 0), given + size, given);
                rows = rows ? *rows * size + position : position;
            }
            ++axis;
        }
        if (!rows) refuse("it has no indices.");
        AxisList layout = withAxesLast(x.rank(), indexed);
        std::ranges::rotate(layout, layout.end() - std::ssize(indexed));
        const Expr moved = x.storedAs(layout);
        const Shape shape = moved.shape(), rest(shape.begin() + std::ssize(indexed), shape.end());
        AxisList order = axesUpTo(rows->shape().size() + rest.size());
        if (indexed.back() - indexed.front() + 1 == indexed.size()) {
            const auto others = order.begin() + std::ssize(rows->shape());
            std::rotate(order.begin(), others, others + static_cast<int64_t>(indexed.front()));
        }
        return {layout, rest, moved.view({x.count() / elementCount(rest), elementCount(rest)}), *rows, order};
    }

    AtenTensor read() const {
        Shape shape = rows.shape();
        shape.insert(shape.end(), rest.begin(), rest.end());
        return AtenTensor(take(table, rows, 0).view(shape)).permuted(resultOrder);
    }
};

/// As scatterAdd(), but the updates replace what was there. Where several name one element, it takes their mean.
Expr scatterOver(const Expr& x, const Expr& indices, const Expr& updates, size_t axis) {
    Program& program = x.program();
    const Expr hits = scatterAdd(filledWith(program, {}, x.shape(), 0), indices, filledWith(program, {}, {}, 1), axis);
    const TensorType wide{{}, x.isReal() ? accumulatorFor(x.format()) : kFloat64};
    const Expr sums = scatterAdd(filledWith(program, wide, x.shape(), 0), indices, updates.castLike(wide), axis);
    return where(hits, (sums / apply(PointwiseFunction::Maximum, hits, 1)).castLike(x.resultType({})), x);
}

AtenTensor withIndexedReplaced(AtenCall& call) {
    const AtenTensor x = call.tensor();
    const AdvancedIndex index = AdvancedIndex::of(call, x);
    const int64_t count = elementCount(index.rows.shape());
    const AtenTensor values = call.tensor("values").castLike(x.type()).expanded(index.read().shape());
    const Expr updates =
        AtenTensor::inLayout(values.dense(), index.resultOrder).dense().view({count, elementCount(index.rest)});
    const Expr table =
        (call.flag("accumulate") ? scatterAdd : scatterOver)(index.table, index.rows.view({count, 1}), updates, 0);
    return AtenTensor::inLayout(table.view(x.permuted(index.layout).shape()), index.layout);
}

AtenTensor selectedSlices(AtenCall& call) {
    const AtenTensor x = call.tensor(), indices = indicesIn(call, "index");
    return x.with(take(x.stored(), indices.reshaped({indices.count()}).dense(), x.order()[call.axis("dim", x.rank())]));
}

/// Cuts x to the sizes of `indices`, but along one axis.
AtenTensor croppedTo(AtenTensor x, const AtenTensor& indices, std::optional<size_t> exception) {
    for (size_t axis = 0; axis < x.rank(); ++axis) {
        if (axis != exception) x = x.sliced(axis, 0, indices.size(axis));
    }
    return x;
}

AtenTensor gatheredElements(AtenCall& call) {
    const AtenTensor x = call.tensor(), indices = indicesIn(call, "index");
    const size_t axis = call.axis("dim", x.rank());
    return takeAlongAxis(croppedTo(x, indices, axis).dense(), indices.dense(), axis);
}

AtenTensor takenAlongDim(AtenCall& call) {
    const AtenTensor x = call.tensor();
    return takeAlongAxis(x.dense(), indicesIn(call, "indices").dense(), call.axis("dim", x.rank()));
}

AtenOperation scattering(bool adds) {
    return single([=](AtenCall& call) {
        const AtenTensor x = call.tensor();
        AtenTensor indices = indicesIn(call, "index");
        AtenTensor updates = call.has("src") ? croppedTo(call.tensor("src"), indices, {}).castLike(x.type())
                                             : filledWith(call.program, x.type(), indices.shape(),
                                                          call.operand("value").numberIn(x.type()));
        const size_t axis = call.axis("dim", x.rank());
        // The indices may cover only a corner of x. The rest of them are made to name nothing.
        for (size_t other = 0; other < x.rank(); ++other) {
            const int64_t missing = other == axis ? 0 : x.size(other) - indices.size(other);
            indices = paddedWith(indices, other, 0, missing, static_cast<double>(x.size(axis)));
            updates = paddedWith(updates, other, 0, missing, 0);
        }
        return (adds ? scatterAdd : scatterOver)(x.dense(), indices.dense(), updates.dense(), axis);
    });
}

AtenTensor withSlicesAdded(AtenCall& call) {
    const AtenTensor x = call.tensor(), indices = indicesIn(call, "index");
    const size_t axis = call.axis("dim", x.rank());
    Shape along(x.rank(), 1);
    along[axis] = indices.count();
    const Expr updates = call.tensor("source").castLike(x.type()).dense() * call.real("alpha", 1);
    return scatterAdd(x.dense(), indices.reshaped(along).dense(), updates, axis);
}

AtenTensor oneHotRows(AtenCall& call) {
    const Expr classes = indicesIn(call, "self").dense();
    const int64_t count = call.integer("num_classes", -1);
    if (count < 1) refuse("it needs num_classes.");
    Shape shape = classes.shape();
    shape.push_back(1);
    return apply(PointwiseFunction::Equal, classes.widened().view(shape), arange(call.program, count).widened());
}

/// Returns the first `count` values in order, and their positions. Each element's rank is the number that come before
/// it, so the cost grows with the square of the axis.
AtenTensors sortedAlong(const AtenCall& call, bool isDescending, std::optional<int64_t> count) {
    using enum PointwiseFunction;
    constexpr int64_t kMaxSorted = 4096;
    const AtenTensor x = call.tensor();
    const size_t axis = call.axis("dim", x.rank(), -1);
    const int64_t length = x.size(axis), lines = x.count() / length;
    if (length > kMaxSorted) refuse("it sorts {} elements; the limit is {}.", length, kMaxSorted);
    const AxisList layout = withAxesLast(x.rank(), {axis});
    const Expr moved = x.storedAs(layout), keys = isDescending ? -moved : moved,
               positions = arange(call.program, length).widened();
    const Expr own = keys.view({lines, length, 1}), others = keys.view({lines, 1, length});
    const Expr comesBefore =
        where(apply(Equal, others, own), apply(Less, positions, positions.view({length, 1})).widened(),
              apply(Less, others, own).widened());
    const Expr ranks = sum(comesBefore, {2}).view({lines, length});
    const Expr order =
        scatterAdd(filledWith(call.program, {}, {lines, length}, 0), ranks, positions, 1).view(moved.shape());
    const Expr indices =
        AtenTensor(order).sliced(x.rank() - 1, 0, count.value_or(length)).dense().castLike(TensorType::integers({}));
    return {AtenTensor::inLayout(takeAlongAxis(moved, indices, x.rank() - 1), layout),
            AtenTensor::inLayout(indices, layout)};
}

}  // namespace

AtenOperations atenIndexing() {
    using Call = const AtenCall&;
    return {
        {"embedding", single(embedded)},
        {"index", single([](Call call) { return AdvancedIndex::of(call, call.tensor()).read(); })},
        {"index_put", single(withIndexedReplaced)},
        {"index_select", single(selectedSlices)},
        {"index_add", single(withSlicesAdded)},
        {"gather", single(gatheredElements)},
        {"take_along_dim", single(takenAlongDim)},
        {"scatter", scattering(false)},
        {"scatter_add", scattering(true)},
        {"one_hot", single(oneHotRows)},
        {"sort", {[](Call call) { return sortedAlong(call, call.flag("descending"), {}); }}},
        {"argsort", single([](Call call) { return sortedAlong(call, call.flag("descending"), {}).back(); })},
        {"topk", {[](Call call) { return sortedAlong(call, call.flag("largest", true), call.integer("k")); }}},
    };
}

}  // namespace mantissa
