#include <numeric>

#include "engine/backends/reference/interpreter.h"
#include "engine/ops/math/attention.h"

namespace mantissa::reference {
namespace {

/// Replaces one query's scores with their masked softmax. Returns whether any key is visible to it.
bool weigh(const math::AttentionParams& sight, int64_t line, std::vector<double>& scores) {
    math::Largest<double> top;
    bool seesAny = false;
    for (int64_t j = 0; j < sight.keys; ++j) {
        if (sight.sees(line, j)) top += {scores[j]};
        seesAny |= sight.sees(line, j);
    }
    for (int64_t j = 0; j < sight.keys; ++j) scores[j] = sight.sees(line, j) ? std::exp(scores[j] - top.value) : 0;
    const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
    for (double& score : scores) score = seesAny ? score / total : sight.blindWeight();
    return seesAny;
}

}  // namespace

void Interpreter::operator()(const Differs& op) const {
    const Elements x = at(op.x);
    std::vector<double> marks(at(op.y).size());
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        if (x[i] != op.value) marks[i / (size / std::ssize(marks))] = 1;
    }
    store(op.y, marks);
}

void Interpreter::operator()(const Select& op) const {
    const Elements x = at(op.x), y = at(op.y);
    for (int64_t i = 0, size = x.size(); i < size; ++i) y.set(i, counts(op.mask, i, size) ? x[i] : op.hidden(x[i]));
}

void Interpreter::operator()(const Gather& op) const {
    const Elements ids = at(op.ids), table = at(op.table), y = at(op.y);
    const int64_t width = table.shape()[1];
    for (int64_t i = 0, size = y.size(); i < size; ++i) {
        const int64_t row = Gather::rowOf(ids[i / width], table.shape()[0]);
        y.set(i, row < 0 ? std::numeric_limits<double>::quiet_NaN() : table[row * width + i % width]);
    }
}

void Interpreter::operator()(const GatherGrad& op) const {
    const Elements ids = at(op.ids), dy = at(op.dy);
    const int64_t rows = at(op.dtable).shape()[0], width = at(op.dtable).shape()[1];
    std::vector<double> sums(rows * width);
    for (int64_t i = 0, size = dy.size(); i < size; ++i) {
        if (const int64_t row = Gather::rowOf(ids[i / width], rows); row >= 0) sums[row * width + i % width] += dy[i];
    }
    store(op.dtable, sums);
}

void Interpreter::attend(const Attention& of, TensorId y, TensorId weights, const SdpaGrad& back) const {
    const math::AttentionParams sight = math::AttentionParams(of, tensors_).at(of, addresses_);
    const Elements q = at(of.queries), k = at(of.keys), v = at(of.values);
    const int64_t depth = sight.depth, width = sight.valueDepth;
    std::vector<double> p(sight.keys), dp(sight.keys), mixed(q.size() / depth * width), dq(q.size()), dk(k.size()),
        dv(v.size());
    for (int64_t line = 0; line < sight.rows * sight.heads * sight.queries; ++line) {
        const int64_t head = line / sight.queries % sight.heads, row = line / sight.queries / sight.heads;
        const int64_t query = (row * sight.queries + line % sight.queries) * sight.heads + head;
        const auto key = [&](int64_t j) { return (row * sight.keys + j) * sight.heads + head; };
        for (int64_t j = 0; j < sight.keys; ++j) {
            p[j] = 0;
            for (int64_t d = 0; d < depth; ++d) p[j] += q[query * depth + d] * k[key(j) * depth + d] * sight.scale();
        }
        const bool seesAny = weigh(sight, line, p);
        for (int64_t j = 0; j < sight.keys; ++j) {
            if (weights != kNoTensor) at(weights).set(line * sight.keys + j, p[j]);
            const double kept = sight.kept(line, j);
            dp[j] = 0;
            for (int64_t e = 0; e < width; ++e) {
                const double dy = optional(back.dy, query * width + e, 0);
                mixed[query * width + e] += p[j] * kept * v[key(j) * width + e];
                dv[key(j) * width + e] += p[j] * kept * dy;
                dp[j] += kept * dy * v[key(j) * width + e];
            }
        }
        const double expected = std::inner_product(p.begin(), p.end(), dp.begin(), 0.0);
        for (int64_t j = 0; seesAny && back.dy != kNoTensor && j < sight.keys; ++j) {
            const double dscore = p[j] * (dp[j] - expected) * sight.scale();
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

}  // namespace mantissa::reference
