// ATen's matrix products, and attention. Weights are read in the layouts that PyTorch keeps them in.

#include "engine/model/aten/aten_call.h"
#include "engine/model/primitives/primitive.h"
#include "engine/ops/einsum.h"
#include "engine/ops/operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

AtenTensor floatsIn(const AtenCall& call, const std::string& name) {
    const AtenTensor x = call.tensor(name);
    if (!x.isReal()) refuse("its {} must be floats.", name);
    return x;
}

AtenTensor withLastAxesSwapped(const AtenTensor& x) {
    return x.permuted(withAxesLast(x.rank(), {x.rank() - 2}));
}

bool isStoredTransposed(const AtenTensor& x) {
    return x.order().back() < x.order().at(x.rank() - 2);
}

/// Returns x [..., K] times the matrix [K, N] plus an optional bias [N], which is added before the result is rounded.
AtenTensor affine(const AtenCall& call, const AtenTensor& x, const AtenTensor& matrix, TensorId bias) {
    if (matrix.rank() != 2 || x.size(x.rank() - 1) != matrix.size(0))
        refuse("cannot multiply {} by {}.", describe(x.shape()), describe(matrix.shape()));
    // The rows may stay in any order.
    AxisList layout = x.layout();
    std::ranges::stable_partition(layout, [&](size_t axis) { return axis + 1 != x.rank(); });
    const Expr moved = x.storedAs(layout);
    const int64_t depth = matrix.size(0), rows = x.count() / depth;
    Shape shape = moved.shape();
    shape.back() = matrix.size(1);
    const Expr y(call.program, call.program.add(moved.resultType(shape)));
    call.program.emit(MatMul{.a = moved.view({rows, depth}).id(),
                             .b = matrix.stored().id(),
                             .y = y.view({rows, shape.back()}).id(),
                             .bias = bias,
                             .transposeB = isStoredTransposed(matrix),
                             .isQuantizable = call.followsPolicy});
    return AtenTensor::inLayout(y, layout);
}

/// As torch.matmul, where a vector counts as a row on the left and as a column on the right.
AtenTensor productOfMatrices(const AtenCall& call, const AtenTensor& a, const AtenTensor& b) {
    if (a.rank() == 0 || b.rank() == 0) refuse("it cannot multiply a scalar.");
    if (!a.isReal() || !b.isReal()) {
        const TensorType exact{{}, kFloat64};
        return productOfMatrices(call, a.castLike(exact), b.castLike(exact)).castLike(a.type());
    }
    if (b.rank() == 2) return affine(call, a, b, kNoTensor);
    if (b.rank() == 1)
        return affine(call, a, b.reshaped({b.count(), 1}), kNoTensor).reshaped(withoutAxes(a.shape(), {a.rank() - 1}));
    const bool transposes = isStoredTransposed(b);
    const AtenTensor y = matmul(a.withRank(std::max<size_t>(a.rank(), 2)).dense(),
                                (transposes ? withLastAxesSwapped(b) : b).dense(), {transposes, call.followsPolicy});
    return a.rank() == 1 ? y.reshaped(withoutAxes(y.shape(), {y.rank() - 2})) : y;
}

AtenOperation multiplying(const char* second) {
    return single([=](AtenCall& call) { return productOfMatrices(call, call.tensor(), call.tensor(second)); }, true);
}

AtenTensor linearLayer(AtenCall& call) {
    const AtenTensor weight = floatsIn(call, "weight");
    return affine(call, floatsIn(call, "input"), withLastAxesSwapped(weight),
                  call.optionalVector("bias", weight.size(0)));
}

/// addmm and baddbmm: beta × self + alpha × the product, rounded once.
AtenOperation addingProduct(const char* first, const char* second) {
    return single(
        [=](AtenCall& call) {
            const AtenTensor a = floatsIn(call, first), b = floatsIn(call, second), added = floatsIn(call, "self");
            const double alpha = call.real("alpha", 1), beta = call.real("beta", 1);
            if (alpha == 1 && beta == 1 && b.rank() == 2 && added.shape() == Shape{b.size(1)})
                return affine(call, a, b, added.dense().id());
            const TensorType wide{{}, accumulatorFor(a.type().format)};
            if (a.rank() < 2 || b.rank() < 2) refuse("it needs matrices.");
            const Expr scaled = matmul(a.dense().computedIn(wide), b.dense(), {false, call.followsPolicy}) * alpha;
            return AtenTensor(beta == 0 ? scaled : scaled + added.dense().computedIn(wide) * beta).castLike(a.type());
        },
        true);
}

AtenTensor summedProducts(AtenCall& call) {
    std::vector<Expr> factors;
    for (const AtenTensor& x : call.tensors("tensors")) factors.push_back(x.isReal() ? x.dense() : x.dense().widened());
    return einsum(call.text("equation"), factors);
}

AtenTensor outerProduct(AtenCall& call) {
    const AtenTensor column = call.tensor();
    return applyStep(call, {{column.reshaped({column.count(), 1})}, call.operand("vec2")},
                     [](const std::vector<Expr>& x) { return x[0] * x[1]; });
}

AtenTensor bilinearLayer(AtenCall& call) {
    const Expr y = einsum("...i,oij,...j->...o", {floatsIn(call, "input1").dense(), floatsIn(call, "weight").dense(),
                                                  floatsIn(call, "input2").dense()});
    return call.has("bias") ? y + call.tensor("bias").dense() : y;
}

/// Returns [batch, heads, steps, depth], from a tensor with any number of batch axes.
AtenTensor withOneBatchAxis(const AtenTensor& x) {
    if (x.rank() <= 4) return x.withRank(4);
    const Shape shape = x.shape();
    return x.reshaped({elementCount(shape, 0, x.rank() - 3), shape.end()[-3], shape.end()[-2], shape.back()});
}

/// A mask of floats is cast like the queries, which may make it minus infinity. A query with no other score gives 0.
void addAttentionMask(const AtenCall& call, Attention& attention, const Shape& scores, const TensorType& type) {
    AtenTensor given = call.uncastTensor("attn_mask");
    if (broadcastShapes(given.shape(), scores) != scores)
        refuse("its mask is {}, but the scores are {}.", describe(given.shape()), describe(scores));
    const auto [entry, isNew] =
        call.scope.attentionMasks.try_emplace({given.stored().id(), given.order(), type.format});
    if (isNew) {
        const TensorId firstNew = call.program.tensors().size();
        const Shape shape =
            scores.size() > 4 ? scores : broadcastShapes(given.shape(), {scores.end()[-2], scores.back()});
        const Expr mask = withOneBatchAxis((given.isReal() ? given.castLike(type) : given).expanded(shape)).dense();
        entry->second = mask.isReal() ? std::pair(apply(PointwiseFunction::NotEqual, mask, -INFINITY).id(), mask.id())
                                      : std::pair(mask.id(), kNoTensor);
        labelAsMasks(call.program, firstNew);
    }
    std::tie(attention.pairMask, attention.bias) = entry->second;
}

AtenTensor scaledDotProductAttention(AtenCall& call) {
    const AxisList stepsFirst{0, 2, 1, 3};
    const AtenTensor query = floatsIn(call, "query"), q = withOneBatchAxis(query);
    const auto forEachQueryRow = [&](const char* name) {
        const AtenTensor x = withOneBatchAxis(floatsIn(call, name));
        return x.expanded({q.size(0), x.size(1), x.size(2), x.size(3)});
    };
    const AtenTensor k = forEachQueryRow("key"), v = forEachQueryRow("value");
    if (query.rank() < 2 || k.size(3) != q.size(3) || q.size(1) % k.size(1) != 0 || k.size(1) != v.size(1) ||
        k.size(2) != v.size(2))
        refuse("the queries, keys and values are {}, {} and {}, which do not fit.", describe(q.shape()),
               describe(k.shape()), describe(v.shape()));
    std::ignore = call.flag("enable_gqa");

    Attention attention{.queries = q.storedAs(stepsFirst).id(),
                        .keys = k.storedAs(stepsFirst).id(),
                        .values = v.storedAs(stepsFirst).id(),
                        .causal = call.flag("is_causal"),
                        .uniformIfFullyMasked = false};
    if (call.has("scale")) attention.scale = call.real("scale");
    if (const double rate = call.real("dropout_p", 0); rate != 0 && call.scope.training) {
        if (!(rate > 0 && rate < 1)) refuse("its dropout_p is {}, but must be below 1.", rate);
        std::tie(attention.dropout, attention.key, attention.scalars) =
            std::tuple(rate, call.key, call.program.scalars());
    }
    Shape shape = query.shape();
    shape.back() = k.size(2);
    if (call.has("attn_mask")) addAttentionMask(call, attention, shape, q.type());

    const TensorId y = call.program.add(q.stored().resultType({q.size(0), q.size(2), q.size(1), v.size(3)}));
    call.program.emit(Sdpa{attention, y});
    shape.back() = v.size(3);
    return AtenTensor::inLayout({call.program, y}, stepsFirst).reshaped(shape);
}

}  // namespace

AtenOperations atenProducts() {
    return {
        {"linear", single(linearLayer, true)},
        {"bilinear", single(bilinearLayer, true)},
        {"matmul", multiplying("other")},
        {"mm", multiplying("mat2")},
        {"bmm", multiplying("mat2")},
        {"mv", multiplying("vec")},
        {"dot", multiplying("tensor")},
        {"addmm", addingProduct("mat1", "mat2")},
        {"baddbmm", addingProduct("batch1", "batch2")},
        {"einsum", single(summedProducts, true)},
        {"outer", single(outerProduct)},
        {"scaled_dot_product_attention", single(scaledDotProductAttention, true)},
    };
}

}  // namespace mantissa
