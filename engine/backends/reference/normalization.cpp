#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Moments& op) const {
    const Elements x = at(op.x);
    const int64_t size = x.size(), channels = x.shape().back(), rows = size / channels;
    for (int64_t c = 0; c < channels; ++c) {
        double sum = 0, squares = 0;
        for (int64_t i = c; i < size; i += channels) sum += x[i];
        const double mean = sum / static_cast<double>(rows);
        for (int64_t i = c; i < size; i += channels) squares += (x[i] - mean) * (x[i] - mean);
        at(op.mean).set(c, mean);
        at(op.variance).set(c, squares / static_cast<double>(rows));
    }
}

void Interpreter::operator()(const Normalize& op) const {
    const Elements x = at(op.x), y = at(op.y);
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        const int64_t c = i % x.shape().back();
        const double standard = (x[i] - at(op.mean)[c]) / std::sqrt(at(op.variance)[c] + op.epsilon);
        y.set(i, standard * optional(op.gamma, c, 1) + optional(op.beta, c, 0));
    }
    apply(op.then, op.y, op.y);
}

void Interpreter::operator()(const NormalizeGrad& op) const {
    const Elements x = at(op.x), dy = at(op.dy);
    const int64_t size = x.size(), channels = x.shape().back(), rows = size / channels;
    for (int64_t c = 0; c < channels; ++c) {
        const double deviation = std::sqrt(at(op.variance)[c] + op.epsilon);
        const auto standard = [&](int64_t i) { return (x[i] - at(op.mean)[c]) / deviation; };
        double dbeta = 0, dgamma = 0;
        for (int64_t i = c; i < size; i += channels) {
            dbeta += dy[i];
            dgamma += dy[i] * standard(i);
        }
        if (op.dbeta != kNoTensor) at(op.dbeta).set(c, dbeta);
        if (op.dgamma != kNoTensor) at(op.dgamma).set(c, dgamma);
        if (op.dx == kNoTensor) continue;
        for (int64_t i = c; i < size; i += channels) {
            const double viaStatistics =
                op.ownStatistics ? (dbeta + standard(i) * dgamma) / static_cast<double>(rows) : 0;
            at(op.dx).set(i, (dy[i] - viaStatistics) * optional(op.gamma, c, 1) / deviation);
        }
    }
}

void Interpreter::operator()(const Softmax& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const int64_t width = x.shape().back();
    for (int64_t first = 0, size = x.size(); first < size; first += width) {
        double top = x[first], total = 0;
        for (int64_t i = first; i < first + width; ++i) top = std::max(top, x[i]);
        for (int64_t i = first; i < first + width; ++i) total += std::exp(x[i] - top);
        for (int64_t i = first; i < first + width; ++i) y.set(i, std::exp(x[i] - top) / total);
    }
}

void Interpreter::operator()(const SoftmaxGrad& op) const {
    const Elements y = at(op.y), dy = at(op.dy), dx = at(op.dx);
    const int64_t width = y.shape().back();
    for (int64_t first = 0, size = y.size(); first < size; first += width) {
        double expected = 0;
        for (int64_t i = first; i < first + width; ++i) expected += y[i] * dy[i];
        for (int64_t i = first; i < first + width; ++i) dx.set(i, y[i] * (dy[i] - expected));
    }
}

}  // namespace mantissa::reference
