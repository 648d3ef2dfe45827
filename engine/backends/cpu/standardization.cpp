#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// For use inside vectorised(). Returns what it has multiplied by. The mean has a high and a low part, since one float
/// would lose the digits of a row that varies little.
float standardize(const float* x, float* standard, int64_t width, bool centres, double epsilon) {
    const auto count = static_cast<double>(width);
    const double mean = centres ? sumOfLanes<double>(width, [=](int64_t i) { return x[i]; }) / count : 0;
    const auto squares = sumOfLanes<double>(width, [=](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    const auto high = static_cast<float>(mean), low = static_cast<float>(mean - high),
               factor = static_cast<float>(1 / std::sqrt(squares / count + epsilon));
    eachLane(width, [=](int64_t i) { standard[i] = (x[i] - high - low) * factor; });
    return factor;
}

}  // namespace

Executable KernelMaker::operator()(const LayerNorm& op) const {
    return [op, width = shape(op.x).back(), x = port(op.x), y = port(op.y), gammas = port(op.gamma),
            betas = port(op.beta)](Addresses at) {
        const float *const gamma = readChannels(gammas, at, width, 2, 1), *const beta =
                                                                              readChannels(betas, at, width, 3);
        parallelRanges(x.size(), tileLength(width), [&](int64_t, Range range) {
            float* const out = y.prepare(at, range, 1);
            vectorised([=, in = x.read(at, range, 0)] {
                for (int64_t first = 0; first < range.count; first += width) {
                    float* const row = out + first;
                    standardize(in + first, row, width, op.centres, op.epsilon);
                    eachLane(width, [=](int64_t i) { row[i] = row[i] * gamma[i] + beta[i]; });
                }
            });
            y.write(at, range, out);
        });
    };
}

Executable KernelMaker::operator()(const LayerNormGrad& op) const {
    const int64_t width = shape(op.x).back();
    return [op, width, x = port(op.x), gammas = port(op.gamma), dy = port(op.dy), dx = port(op.dx),
            dgamma = port(op.dgamma), dbeta = port(op.dbeta), gammaSums = ChannelSums(width),
            betaSums = ChannelSums(width)](Addresses at) mutable {
        const float* const gamma = readChannels(gammas, at, width, 3, 1);
        parallelRanges(x.size(), tileLength(width), [&](int64_t part, Range range) {
            float* const out = dx.exists() ? dx.prepare(at, range, 2) : scratch(2, range.count);
            vectorised([=, in = x.read(at, range, 0), given = dy.read(at, range, 1), ofGamma = gammaSums.strip(part),
                        ofBeta = betaSums.strip(part), centres = op.centres, epsilon = op.epsilon] {
                for (int64_t first = 0; first < range.count; first += width) {
                    float* const row = out + first;
                    const float* const g = given + first;
                    const float factor = standardize(in + first, row, width, centres, epsilon);
                    const auto meanOf = [=](const auto& term) {
                        return static_cast<float>(sumOfLanes<double>(width, term) / static_cast<double>(width));
                    };
                    const float viaMean = centres ? meanOf([=](int64_t i) { return g[i] * gamma[i]; }) : 0;
                    const float viaSpread = meanOf([=](int64_t i) { return g[i] * gamma[i] * row[i]; });
                    eachLane(width, [=](int64_t i) {
                        ofBeta[i] += g[i];
                        ofGamma[i] += g[i] * row[i];
                        row[i] = (g[i] * gamma[i] - (viaMean + row[i] * viaSpread)) * factor;
                    });
                }
            });
            if (dx.exists()) dx.write(at, range, out);
        });
        writeChannels(dgamma, at, [sums = gammaSums.collect()](int64_t c) { return sums[c]; });
        writeChannels(dbeta, at, [sums = betaSums.collect()](int64_t c) { return sums[c]; });
    };
}

}  // namespace mantissa::cpu
