#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Moments& op) const {
    const Elements x = at(op.x);
    const int64_t size = x.size(), channels = x.shape().back();
    const double rows = unmaskedRows(op.mask, size / channels);
    for (int64_t c = 0; c < channels; ++c) {
        double sum = 0, squares = 0;
        for (int64_t i = c; i < size; i += channels) sum += isUnmasked(op.mask, i, size) ? x[i] : 0;
        const double mean = sum / rows;
        for (int64_t i = c; i < size; i += channels)
            squares += isUnmasked(op.mask, i, size) ? (x[i] - mean) * (x[i] - mean) : 0;
        at(op.mean).set(c, mean);
        at(op.variance).set(c, squares / rows);
    }
}

void Interpreter::operator()(const BatchNorm& op) const {
    const Elements x = at(op.x), y = at(op.y);
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        const int64_t c = i % x.shape().back();
        const double normalized = (x[i] - at(op.mean)[c]) / std::sqrt(at(op.variance)[c] + op.epsilon);
        y.set(i, normalized * optional(op.gamma, c, 1) + optional(op.beta, c, 0));
    }
    apply(op.activation, op.y, op.y);
}

void Interpreter::operator()(const BatchNormGrad& op) const {
    const Elements x = at(op.x), dy = at(op.dy);
    const int64_t size = x.size(), channels = x.shape().back();
    const double rows = unmaskedRows(op.mask, size / channels);
    for (int64_t c = 0; c < channels; ++c) {
        const double deviation = std::sqrt(at(op.variance)[c] + op.epsilon);
        const auto normalized = [&](int64_t i) { return (x[i] - at(op.mean)[c]) / deviation; };
        double dbeta = 0, dgamma = 0;
        for (int64_t i = c; i < size; i += channels) {
            dbeta += dy[i];
            dgamma += dy[i] * normalized(i);
        }
        if (op.dbeta != kNoTensor) at(op.dbeta).set(c, dbeta);
        if (op.dgamma != kNoTensor) at(op.dgamma).set(c, dgamma);
        if (op.dx == kNoTensor) continue;
        for (int64_t i = c; i < size; i += channels) {
            const double viaStatistics =
                op.usesBatchStatistics && isUnmasked(op.mask, i, size) ? (dbeta + normalized(i) * dgamma) / rows : 0;
            at(op.dx).set(i, (dy[i] - viaStatistics) * optional(op.gamma, c, 1) / deviation);
        }
    }
}

}  // namespace mantissa::reference
