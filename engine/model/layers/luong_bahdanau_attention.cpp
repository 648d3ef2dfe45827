// Attention (Luong) and AdditiveAttention (Bahdanau), which have no projections.

#include <numeric>

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

/// Queries [batch, I, 1, features] and keys [batch, 1, J, features], which broadcast to `broadcastShape`. The scores
/// have `scoreShape`, [batch, I, J, 1].
struct QueryKeyPairs {
    TensorId queries, keys;
    Shape broadcastShape, scoreShape;
};

TensorId declareScale(LayerCall& call, const char* name, const Shape& shape, const char* initializer) {
    const TensorId variable = call.variable({.name = name, .shape = shape, .initializer = initializer});
    return call.program.view(variable, {1, 1, 1, elementCount(shape)});
}

TensorId luongScores(LayerCall& call, const QueryKeyPairs& pairs) {
    Program& program = call.program;
    const bool multiplies = call.settings.choice("score_mode") == "dot", scales = call.settings.flag("use_scale");
    if (multiplies && !call.sumsDotProductsInDouble()) {
        const Shape all = pairs.broadcastShape;
        const Expr scores = matmul(call.expr(pairs.queries).view({all[0], all[1], all[3]}),
                                   call.expr(pairs.keys).view({all[0], all[2], all[3]}), {.transposeB = true});
        return (scales ? scores * call.expr(declareScale(call, "scale", {}, "ones")) : scores).id();
    }
    Tensors terms{pairs.queries, pairs.keys};
    if (!multiplies) terms = {program.sum(terms, call.resultType(pairs.broadcastShape))};
    if (scales) terms.push_back(declareScale(call, "scale", {}, "ones"));
    if (!multiplies) {
        terms = {program.map({Function::Tanh}, program.product(terms, call.resultType(pairs.broadcastShape))),
                 declareScale(call, "concat_score_weight", {}, "ones")};
    }
    return program.product(terms, call.resultType(pairs.scoreShape));
}

TensorId bahdanauScores(LayerCall& call, const QueryKeyPairs& pairs) {
    Program& program = call.program;
    Tensors terms{
        program.map({Function::Tanh}, program.sum({pairs.queries, pairs.keys}, call.resultType(pairs.broadcastShape)))};
    if (call.settings.flag("use_scale"))
        terms.push_back(declareScale(call, "scale", {pairs.broadcastShape[3]}, "glorot_uniform"));
    return program.product(terms, call.resultType(pairs.scoreShape));
}

/// Returns the mask of the keys that each query may see, [batch, I, J], or kNoTensor if it may see all.
TensorId visibleKeys(LayerCall& call, const Shape& shape) {
    Program& program = call.program;
    Tensors masks;
    if (const TensorId mask = timeStepMask(call, "value_mask", 1); mask != kNoTensor)
        masks.push_back(program.view(mask, {shape[0], 1, shape[2]}));
    if (call.settings.flag("use_causal_mask")) {
        constexpr int64_t kMaxSteps = 1 << 16;
        if (std::max(shape[1], shape[2]) > kMaxSteps) refuse("a causal mask takes at most {} steps.", kMaxSteps);
        const auto positions = [&](const Shape& along) {
            std::vector<double> values(elementCount(along));
            std::iota(values.begin(), values.end(), 0);
            return program.constant({along}, values);
        };
        const Expr keys = call.expr(positions({1, 1, shape[2]}));
        masks.push_back(apply(PointwiseFunction::LessEqual, keys, call.expr(positions({1, shape[1], 1}))).id());
    }
    return masks.empty() ? kNoTensor : combineMasks(program, Combine::Kind::Product, masks, shape);
}

template <TensorId (*Score)(LayerCall&, const QueryKeyPairs&)>
Tensors lowerUnprojectedAttention(LayerCall& call) {
    Program& program = call.program;
    const Tensors inputs = call.inputs();
    const Shape query = program.shape(inputs[0]), value = program.shape(inputs[1]), key = program.shape(inputs.back());
    if (query.size() != 3 || value.size() != 3 || key != Shape{query[0], value[1], query[2]} || value[0] != query[0])
        refuse(
            "it has queries of {}, values of {} and keys of {}. Keys need the steps of the values and the features of "
            "the queries.",
            describeBatched(query), describeBatched(value), describeBatched(key));
    const int64_t rows = query[0], queries = query[1], keys = key[1];
    const Shape square{rows, queries, keys};
    requireWithinLimits({rows, queries, keys, std::max(query[2], value[2])});
    const QueryKeyPairs pairs{program.view(inputs[0], {rows, queries, 1, query[2]}),
                              program.view(inputs.back(), {rows, 1, keys, key[2]}),
                              {rows, queries, keys, query[2]},
                              {rows, queries, keys, 1}};

    const TensorId visible = visibleKeys(call, square);
    const TensorId scores =
        applyMask(program, visible, program.view(Score(call, pairs), square), -call.computeFormat().largest());
    const TensorId weights = call.dropout(applyMask(program, visible, softmax(call.expr(scores)).id()), "dropout");
    const TensorId weightedValues = batchedProduct(call, call.expr(weights), call.expr(inputs[1]), false).id();
    call.setMask(timeStepMask(call, "query_mask"));
    const TensorId y = applyMask(program, call.outputMask(), weightedValues);
    return call.settings.flag("return_attention_scores") ? Tensors{y, weights} : Tensors{y};
}

}  // namespace

std::vector<LayerSpec> luongAndBahdanauAttentionLayers() {
    const auto fields = [](bool scales) {
        return Fields{{"use_scale", Flag, scales, "Whether the scores have a learnt factor."},
                      {"use_causal_mask", Flag, false, "Whether each step sees only itself and those before it."},
                      {"dropout", Real, 0.0, "The share of the attention weights that is dropped in training.", 0, 1},
                      {"return_attention_scores", Flag, false, "Whether the weights are a second output."},
                      seedField()};
    };
    const Field mode =
        choiceField("score_mode", "dot", "A query times a key, or the tanh of their sum.", {"dot", "concat"});
    const std::vector<Shape> sequences{{3, 4}, {5, 4}};
    const std::vector<Port> ports{{kMainPort, 2, 3}, {"query_mask", 0, 1}, {"value_mask", 0, 1}};
    return {
        {.className = "Attention",
         .summary = "Lets each step of its first input gather from the steps of its second, without projections.",
         .fields = Fields{mode} + fields(false),
         .lower = lowerUnprojectedAttention<luongScores>,
         .exampleInputs = sequences,
         .ports = ports},
        {.className = "AdditiveAttention",
         .summary = "Attention that scores each pair of steps by the tanh of their sum.",
         .fields = fields(true),
         .lower = lowerUnprojectedAttention<bahdanauScores>,
         .exampleInputs = sequences,
         .ports = ports},
    };
}

}  // namespace mantissa
