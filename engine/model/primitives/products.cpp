// Matrix products, and attention.

#include "engine/model/layer_call.h"
#include "engine/model/primitives/primitive.h"
#include "engine/ops/array_functions.h"
#include "engine/ops/einsum.h"

namespace mantissa {
namespace {

/// Integers are multiplied in float64, which holds every int32.
template <class Multiply>
Exprs productOf(Exprs factors, const Multiply& multiply) {
    if (factors.front().isReal()) return {multiply(factors)};
    for (Expr& factor : factors) factor = factor.castLike({{}, kFloat64});
    return {multiply(factors).castLike(TensorType::integers({}))};
}

/// A vector counts as a row on the left, and as a column on the right.
Expr matrixProduct(const Exprs& x) {
    const Shape left = x[0].shape(), right = x[1].shape();
    if (left.empty() || right.empty()) refuse("it cannot multiply a scalar. Use BroadcastMultiply.");
    const Expr y =
        matmul(left.size() == 1 ? x[0].view({1, left[0]}) : x[0], right.size() == 1 ? x[1].view({right[0], 1}) : x[1]);
    std::vector<size_t> added;
    if (left.size() == 1) added.push_back(y.shape().size() - 2);
    if (right.size() == 1) added.push_back(y.shape().size() - 1);
    return y.view(withoutAxes(y.shape(), added));
}

Exprs einsumProduct(const PrimitiveCall& call) {
    return productOf(call.x, [&](const Exprs& x) {
        return within("subscripts", [&] { return einsum(call.settings.choice("subscripts"), x); });
    });
}

/// Returns a bias or a mask as [batch or 1, heads or 1, queries, keys].
TensorId overScores(const Expr& x, const Shape& scores, const char* port) {
    return within(port, [&] {
        if (broadcastShapes(x.shape(), scores) != scores)
            refuse("cannot broadcast {} to the scores, {}.", describe(x.shape()), describe(scores));
        const Shape shape = broadcastShapes(x.shape(), {1, 1, scores[2], scores[3]});
        return broadcastTo(x, shape).id();
    });
}

Exprs dotProductAttention(const PrimitiveCall& call) {
    if (call.x.size() != 3) refuse("it has {} inputs, but needs the queries, the keys and the values.", call.x.size());
    LayerCall& layer = call.layer;
    const Shape queries = call.x[0].shape(), keys = call.x[1].shape(), values = call.x[2].shape();
    if (queries.size() != 4 || keys.size() != 4 || values.size() != 4 || keys[0] != queries[0] ||
        keys[3] != queries[3] || queries[2] % keys[2] != 0 || withoutAxes(keys, {3}) != withoutAxes(values, {3})) {
        refuse(
            "expected queries [batch, steps, heads, depth], and keys and values whose heads divide those, but got {}, "
            "{} and {}.",
            describe(queries), describe(keys), describe(values));
    }
    Attention attention{.queries = call.x[0].id(),
                        .keys = call.x[1].id(),
                        .values = call.x[2].id(),
                        .causal = call.settings.flag("is_causal")};
    if (call.settings.has("scale")) attention.scale = call.settings.real("scale");
    const Shape scores{queries[0], queries[2], queries[1], keys[1]};
    requireWithinLimits(scores);
    for (const TensorId bias : layer.inputs("bias")) attention.bias = overScores(layer.expr(bias), scores, "bias");
    for (const MaskedTensor& mask : layer.rawInputs("attention_mask")) {
        const Expr isVisible = apply(PointwiseFunction::NotEqual, layer.expr(mask.tensor), 0);
        attention.pairMask = overScores(isVisible, scores, "attention_mask");
    }
    const TensorId y = layer.result({queries[0], queries[1], queries[2], values[3]});
    layer.program.emit(Sdpa{attention, y});
    return {layer.expr(y)};
}

}  // namespace

const std::vector<Primitive>& productPrimitives() {
    using enum FieldKind;
    static const std::vector<Primitive> all{
        {.className = "Matmul",
         .summary = "Multiplies matrices over the last two axes, and broadcasts the others.",
         .compute = [](const PrimitiveCall& call) { return productOf(call.x, matrixProduct); },
         .operands = {"x1", "x2"},
         .exampleInputs = {{2, 4, 3}, {1, 3, 5}}},
        {.className = "Einsum",
         .summary = "A sum of products, written with a letter for each axis.",
         .compute = einsumProduct,
         .operands = {},
         .fields = {required({"subscripts", Text, "...id,...jd->...ij", "The axes of each input, and of the output."})},
         .exampleInputs = {{4, 3}, {2, 3}}},
        {.className = "DotProductAttention",
         .summary = "Attention of queries, keys and values [batch, steps, heads, depth], without projections.",
         .compute = dotProductAttention,
         .operands = {},
         .fields = {{"scale", Real, nullptr, "The factor of the scores. None means 1 / sqrt(depth)."},
                    {"is_causal", Flag, false, "Whether a query sees only the keys up to its own step."},
                    {"flash_attention", Ignored},
                    {"attn_logits_soft_cap", Unsupported}},
         .exampleInputs = {{3, 4, 2}, {5, 2, 2}, {5, 2, 2}},
         .convertsIntegers = true,
         .morePorts = {{"bias", 0, 1}, {"attention_mask", 0, 1}}},
    };
    return all;
}

}  // namespace mantissa
