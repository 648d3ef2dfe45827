#include "engine/model/frameworks/attention_steps.h"

#include <numeric>

#include "engine/model/frameworks/framework_rules.h"
#include "engine/ops/array_functions.h"

namespace mantissa {
namespace {

/// Returns [B, T, K, D] as [B, N, T, D], with each of the K heads repeated.
Expr headsFirst(const Expr& x, int64_t heads) {
    const Shape shape = x.shape();
    const Expr moved = transpose(x, {0, 2, 1, 3}).view({shape[0], shape[2], 1, shape[1], shape[3]});
    return broadcastTo(moved, {shape[0], shape[2], heads / shape[2], shape[1], shape[3]})
        .view({shape[0], heads, shape[1], shape[3]});
}

/// Returns the mask of the keys that each query may see, which broadcasts to the scores [B, N, I, J].
std::optional<Expr> visiblePairs(Program& program, const Attention& attention, const Shape& scores) {
    std::optional<Expr> visible;
    const auto require = [&](const Expr& mask) {
        visible = visible ? apply(PointwiseFunction::And, *visible, mask) : mask;
    };
    if (attention.causal) {
        const auto positions = [&](const Shape& along) {
            std::vector<double> values(elementCount(along));
            std::iota(values.begin(), values.end(), 0);
            return Expr(program, program.constant({along}, values));
        };
        const Expr keys = positions({1, 1, 1, scores[3]});
        require(apply(PointwiseFunction::LessEqual, keys, positions({1, 1, scores[2], 1})));
    }
    if (attention.queryMask != kNoTensor)
        require(Expr(program, attention.queryMask).view({scores[0], 1, scores[2], 1}));
    if (attention.keyMask != kNoTensor) require(Expr(program, attention.keyMask).view({scores[0], 1, 1, scores[3]}));
    if (attention.pairMask != kNoTensor) require({program, attention.pairMask});
    return visible;
}

}  // namespace

void emitAttentionSteps(Program& program, const Sdpa& op, Expr (*softmaxOf)(const Expr&), const TensorType& softmaxType,
                        bool isQuantizable) {
    const Attention& attention = op.params;
    const Shape shape = program.shape(attention.queries);
    const Expr queries = headsFirst({program, attention.queries}, shape[2]),
               keys = headsFirst({program, attention.keys}, shape[2]),
               values = headsFirst({program, attention.values}, shape[2]);
    Expr scores = matmul(isQuantizable ? queries.computedIn(softmaxType) : queries, keys,
                         {.transposeB = true, .isQuantizable = isQuantizable});
    scores.labelled({attention.uniformIfFullyMasked ? "its scores (on TensorFlow)" : "its scores"});
    const std::optional<Expr> visible = visiblePairs(program, attention, scores.shape());
    scores = scores.castLike(softmaxType);
    if (const double scale = attention.scale.value_or(1 / std::sqrt(static_cast<double>(shape[3]))); scale != 1)
        scores = scores * scale;
    if (attention.bias != kNoTensor) scores = scores + Expr(program, attention.bias);
    if (visible) {
        scores = where(*visible, scores,
                       attention.uniformIfFullyMasked ? -scores.format().largest()
                                                      : kerasRules().formulas.maskedScore(scores.format()))
                     .labelled({.isMeasured = false});
    }
    Expr weights = softmaxOf(scores).castLike(program.type(op.y));
    if (visible && !attention.uniformIfFullyMasked) weights = where(*visible, weights, 0);
    if (op.weights != kNoTensor) {
        weights.storeIn(op.weights);
        weights = {program, op.weights};
    }
    if (attention.dropout > 0) {
        // These are the draws of the fused operation, which the float32 twin runs.
        const Shape lines{shape[0] * shape[2] * shape[1], weights.shape()[3]};
        const TensorId dropped = program.add(weights.resultType(lines));
        program.emit(Dropout{attention.dropout,
                             attention.key,
                             attention.scalars,
                             weights.view(lines).id(),
                             dropped,
                             {},
                             roundTo(1 - attention.dropout, weights.format()),
                             shape[2] * shape[1]});
        weights = Expr(program, dropped).view(weights.shape());
    }
    transpose(matmul(weights, values, {.isQuantizable = isQuantizable}), {0, 2, 1, 3}).storeIn(op.y);
}

}  // namespace mantissa
