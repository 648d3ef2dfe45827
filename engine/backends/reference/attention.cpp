#include <numeric>

#include "engine/backends/reference/interpreter.h"
#include "engine/ops/math/attention.h"

namespace mantissa::reference {
namespace {

/// Replaces one query's scores with their masked softmax. Returns whether any key is visible to it.
bool maskedSoftmax(const math::AttentionParams& params, int64_t line, std::vector<double>& scores) {
    math::MaxAccumulator<double> top;
    bool seesAny = false;
    for (int64_t j = 0; j < params.keys; ++j) {
        if (params.isVisible(line, j)) top += {scores[j]};
        seesAny |= params.isVisible(line, j);
    }
    for (int64_t j = 0; j < params.keys; ++j)
        scores[j] = params.isVisible(line, j) ? std::exp(scores[j] - top.value) : 0;
    const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
    for (double& score : scores) score = seesAny ? score / total : params.fullyMaskedWeight();
    return seesAny;
}

}  // namespace

void Interpreter::attention(const Attention& inputs, TensorId y, TensorId weights, const SdpaGrad& back) const {
    const math::AttentionParams params = math::AttentionParams(inputs, tensors_).at(inputs, addresses_);
    const Elements q = at(inputs.queries), k = at(inputs.keys), v = at(inputs.values);
    const int64_t depth = params.depth, width = params.valueDepth;
    const int64_t keyLines = params.rows * params.keys * params.heads;
    std::vector<double> p(params.keys), dp(params.keys), mixed(q.size() / depth * width), dq(q.size()),
        dk(keyLines * depth), dv(keyLines * width);
    const auto rounded = [&](double value) { return inputs.scoreFormat ? roundTo(value, *inputs.scoreFormat) : value; };
    for (int64_t line = 0; line < params.rows * params.heads * params.queries; ++line) {
        const int64_t head = line / params.queries % params.heads, row = line / params.queries / params.heads;
        const int64_t query = (row * params.queries + line % params.queries) * params.heads + head;
        const auto key = [&](int64_t j) { return (row * params.keys + j) * params.keyHeads + params.keyHeadOf(head); };
        const auto dkey = [&](int64_t j) { return (row * params.keys + j) * params.heads + head; };
        for (int64_t j = 0; j < params.keys; ++j) {
            double product = 0;
            for (int64_t d = 0; d < depth; ++d) product += q[query * depth + d] * k[key(j) * depth + d];
            p[j] = rounded(product) * params.scale + optional(inputs.bias, params.biasOffset(line) + j, 0);
        }
        const bool seesAny = maskedSoftmax(params, line, p);
        for (int64_t j = 0; j < params.keys; ++j) {
            if (weights != kNoTensor) at(weights).set(line * params.keys + j, p[j]);
            const double dropoutFactor = params.dropoutFactor(line, j), weight = rounded(p[j] * dropoutFactor);
            double product = 0;
            for (int64_t e = 0; e < width; ++e) {
                const double dy = optional(back.dy, query * width + e, 0);
                mixed[query * width + e] += weight * v[key(j) * width + e];
                dv[dkey(j) * width + e] += weight * dy;
                product += dy * v[key(j) * width + e];
            }
            dp[j] = rounded(product) * dropoutFactor;
        }
        const double expected = std::inner_product(p.begin(), p.end(), dp.begin(), 0.0);
        for (int64_t j = 0; back.dy != kNoTensor && j < params.keys; ++j) {
            const double dbias = seesAny ? p[j] * (dp[j] - expected) : 0, dscore = rounded(dbias * params.scale);
            if (back.dbias != kNoTensor) at(back.dbias).set(line * params.keys + j, dbias);
            for (int64_t d = 0; seesAny && d < depth; ++d) {
                dq[query * depth + d] += dscore * k[key(j) * depth + d];
                dk[dkey(j) * depth + d] += dscore * q[query * depth + d];
            }
        }
    }
    store(y, mixed);
    store(back.dqueries, dq);
    store(back.dkeys, dk);
    store(back.dvalues, dv);
}

void Interpreter::operator()(const Sdpa& op) const {
    attention(op.params, op.y, op.weights, {op.params, kNoTensor, kNoTensor, kNoTensor, kNoTensor});
}

void Interpreter::operator()(const SdpaGrad& op) const {
    attention(op.params, kNoTensor, kNoTensor, op);
}

}  // namespace mantissa::reference
