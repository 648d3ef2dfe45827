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
    std::vector<double> p(params.keys), dp(params.keys), mixed(q.size() / depth * width), dq(q.size()), dk(k.size()),
        dv(v.size());
    for (int64_t line = 0; line < params.rows * params.heads * params.queries; ++line) {
        const int64_t head = line / params.queries % params.heads, row = line / params.queries / params.heads;
        const int64_t query = (row * params.queries + line % params.queries) * params.heads + head;
        const auto key = [&](int64_t j) { return (row * params.keys + j) * params.heads + head; };
        for (int64_t j = 0; j < params.keys; ++j) {
            p[j] = 0;
            for (int64_t d = 0; d < depth; ++d) p[j] += q[query * depth + d] * k[key(j) * depth + d] * params.scale();
        }
        const bool seesAny = maskedSoftmax(params, line, p);
        for (int64_t j = 0; j < params.keys; ++j) {
            if (weights != kNoTensor) at(weights).set(line * params.keys + j, p[j]);
            const double dropoutFactor = params.dropoutFactor(line, j);
            dp[j] = 0;
            for (int64_t e = 0; e < width; ++e) {
                const double dy = optional(back.dy, query * width + e, 0);
                mixed[query * width + e] += p[j] * dropoutFactor * v[key(j) * width + e];
                dv[key(j) * width + e] += p[j] * dropoutFactor * dy;
                dp[j] += dropoutFactor * dy * v[key(j) * width + e];
            }
        }
        const double expected = std::inner_product(p.begin(), p.end(), dp.begin(), 0.0);
        for (int64_t j = 0; seesAny && back.dy != kNoTensor && j < params.keys; ++j) {
            const double dscore = p[j] * (dp[j] - expected) * params.scale();
            for (int64_t d = 0; d < depth; ++d) {
                dq[query * depth + d] += dscore * k[key(j) * depth + d];
                dk[key(j) * depth + d] += dscore * q[query * depth + d];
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
