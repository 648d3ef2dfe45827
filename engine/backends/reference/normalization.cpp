#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {
namespace {

/// Returns the mean of `width` elements from `first` (0 for RMSNorm), and sqrt(mean square about it + epsilon).
std::pair<double, double> meanAndDeviation(const Elements& x, int64_t first, int64_t width, bool centres,
                                           double epsilon) {
    double sum = 0, squares = 0;
    for (int64_t i = first; centres && i < first + width; ++i) sum += x[i];
    const double mean = sum / static_cast<double>(width);
    for (int64_t i = first; i < first + width; ++i) squares += (x[i] - mean) * (x[i] - mean);
    return {mean, std::sqrt(squares / static_cast<double>(width) + epsilon)};
}

}  // namespace

double Interpreter::unmaskedRows(TensorId mask, int64_t rows) const {
    double count = 0;
    for (int64_t row = 0; row < rows; ++row) count += isUnmasked(mask, row, rows) ? 1 : 0;
    return std::max(count, 1.0);
}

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
    apply(op.then, op.y, op.y);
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
                op.ownStatistics && isUnmasked(op.mask, i, size) ? (dbeta + normalized(i) * dgamma) / rows : 0;
            at(op.dx).set(i, (dy[i] - viaStatistics) * optional(op.gamma, c, 1) / deviation);
        }
    }
}

void Interpreter::operator()(const LayerNorm& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const int64_t width = x.shape().back();
    for (int64_t first = 0, size = x.size(); first < size; first += width) {
        const auto [mean, deviation] = meanAndDeviation(x, first, width, op.centres, op.epsilon);
        for (int64_t c = 0; c < width; ++c)
            y.set(first + c, (x[first + c] - mean) / deviation * optional(op.gamma, c, 1) + optional(op.beta, c, 0));
    }
}

void Interpreter::operator()(const LayerNormGrad& op) const {
    const Elements x = at(op.x), dy = at(op.dy);
    const int64_t width = x.shape().back();
    std::vector<LongSum> dgamma(width), dbeta(width);
    std::vector<double> normalized(width);
    for (int64_t first = 0, size = x.size(); first < size; first += width) {
        const auto [mean, deviation] = meanAndDeviation(x, first, width, op.centres, op.epsilon);
        const auto dnormalized = [&](int64_t c) { return dy[first + c] * optional(op.gamma, c, 1); };
        double viaMean = 0, viaDeviation = 0;
        for (int64_t c = 0; c < width; ++c) {
            normalized[c] = (x[first + c] - mean) / deviation;
            dbeta[c] += dy[first + c];
            dgamma[c] += dy[first + c] * normalized[c];
            viaMean += op.centres ? dnormalized(c) : 0;
            viaDeviation += dnormalized(c) * normalized[c];
        }
        for (int64_t c = 0; op.dx != kNoTensor && c < width; ++c)
            at(op.dx).set(
                first + c,
                (dnormalized(c) - (viaMean + normalized[c] * viaDeviation) / static_cast<double>(width)) / deviation);
    }
    store(op.dgamma, {dgamma.begin(), dgamma.end()});
    store(op.dbeta, {dbeta.begin(), dbeta.end()});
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
