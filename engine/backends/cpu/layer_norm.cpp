#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/per_channel.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// Normalises one row and returns 1 / sqrt(variance + epsilon). The mean is split into a high and a low float, since
/// one float would lose the digits of a row that varies little. For use inside vectorized().
float normalizeRow(const float* x, float* normalized, int64_t width, bool subtractsMean, double epsilon) {
    const auto count = static_cast<double>(width);
    const double mean = subtractsMean ? simdSum<double>(width, [=](int64_t i) { return x[i]; }) / count : 0;
    const auto squares = simdSum<double>(width, [=](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    const auto high = static_cast<float>(mean), low = static_cast<float>(mean - high),
               rstd = static_cast<float>(1 / std::sqrt(squares / count + epsilon));
    simdFor(width, [=](int64_t i) { normalized[i] = (x[i] - high - low) * rstd; });
    return rstd;
}

}  // namespace

Executable KernelFactory::operator()(const LayerNorm& op) const {
    return [op, width = shape(op.x).back(), x = accessor(op.x), y = accessor(op.y), gammas = accessor(op.gamma),
            betas = accessor(op.beta)](Addresses at) {
        const float* const gamma = readChannels(gammas, at, width, 2, 1);
        const float* const beta = readChannels(betas, at, width, 3);
        parallelRanges(x.size(), tileLength(width), [&](int64_t, Range range) {
            float* const out = y.outputBuffer(at, range, 1);
            vectorized([=, in = x.read(at, range, 0)] {
                for (int64_t first = 0; first < range.count; first += width) {
                    float* const row = out + first;
                    normalizeRow(in + first, row, width, op.subtractsMean, op.epsilon);
                    simdFor(width, [=](int64_t i) { row[i] = row[i] * gamma[i] + beta[i]; });
                }
            });
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const LayerNormGrad& op) const {
    const int64_t width = shape(op.x).back();
    return [op, width, x = accessor(op.x), gammas = accessor(op.gamma), dy = accessor(op.dy), dx = accessor(op.dx),
            dgamma = accessor(op.dgamma), dbeta = accessor(op.dbeta), gammaSums = ChannelSums(width),
            betaSums = ChannelSums(width)](Addresses at) mutable {
        const float* const gamma = readChannels(gammas, at, width, 3, 1);
        parallelRanges(x.size(), tileLength(width), [&](int64_t part, Range range) {
            float* const out = dx.exists() ? dx.outputBuffer(at, range, 2) : scratch(2, range.count);
            vectorized([=, in = x.read(at, range, 0), gradient = dy.read(at, range, 1),
                        gammaSum = gammaSums.strip(part), betaSum = betaSums.strip(part),
                        subtractsMean = op.subtractsMean, epsilon = op.epsilon] {
                for (int64_t first = 0; first < range.count; first += width) {
                    float* const row = out + first;
                    const float* const g = gradient + first;
                    const float rstd = normalizeRow(in + first, row, width, subtractsMean, epsilon);
                    const auto meanOf = [=](const auto& term) {
                        return static_cast<float>(simdSum<double>(width, term) / static_cast<double>(width));
                    };
                    const float meanTerm = subtractsMean ? meanOf([=](int64_t i) { return g[i] * gamma[i]; }) : 0;
                    const float varianceTerm = meanOf([=](int64_t i) { return g[i] * gamma[i] * row[i]; });
                    simdFor(width, [=](int64_t i) {
                        betaSum[i] += g[i];
                        gammaSum[i] += g[i] * row[i];
                        row[i] = (g[i] * gamma[i] - (meanTerm + row[i] * varianceTerm)) * rstd;
                    });
                }
            });
            if (dx.exists()) dx.write(at, range, out);
        });
        writeChannels(dgamma, at, [sums = gammaSums.reduce()](int64_t c) { return sums[c]; });
        writeChannels(dbeta, at, [sums = betaSums.reduce()](int64_t c) { return sums[c]; });
    };
}

}  // namespace mantissa::cpu
