#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {
namespace {

/// Returns the mean of `width` elements from `first` (0 for RMSNorm), and sqrt(mean square about it + epsilon).
std::pair<double, double> meanAndDeviation(const Elements& x, int64_t first, int64_t width, bool subtractsMean,
                                           double epsilon) {
    double sum = 0, squares = 0;
    for (int64_t i = first; subtractsMean && i < first + width; ++i) sum += x[i];
    const double mean = sum / static_cast<double>(width);
    for (int64_t i = first; i < first + width; ++i) squares += (x[i] - mean) * (x[i] - mean);
    return {mean, std::sqrt(squares / static_cast<double>(width) + epsilon)};
}

}  // namespace

void Interpreter::operator()(const LayerNorm& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const int64_t width = x.shape().back();
    for (int64_t first = 0, size = x.size(); first < size; first += width) {
        const auto [mean, deviation] = meanAndDeviation(x, first, width, op.subtractsMean, op.epsilon);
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
        const auto [mean, deviation] = meanAndDeviation(x, first, width, op.subtractsMean, op.epsilon);
        const auto dnormalized = [&](int64_t c) { return dy[first + c] * optional(op.gamma, c, 1); };
        double viaMean = 0, viaDeviation = 0;
        for (int64_t c = 0; c < width; ++c) {
            normalized[c] = (x[first + c] - mean) / deviation;
            dbeta[c] += dy[first + c];
            dgamma[c] += dy[first + c] * normalized[c];
            viaMean += op.subtractsMean ? dnormalized(c) : 0;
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

}  // namespace mantissa::reference
