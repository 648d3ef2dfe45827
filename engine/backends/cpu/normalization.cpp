#include <numeric>

#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

class NormalizeGradKernel {
public:
    struct Ports {
        FloatPort x, mean, variance, gamma, dy, dx, dgamma, dbeta;
    };

    NormalizeGradKernel(const NormalizeGrad& op, const Ports& ports)
        : epsilon_(op.epsilon),
          ownStatistics_(op.ownStatistics),
          ports_(ports),
          channels_(ports.mean.size()),
          plainSums_(channels_),
          weightedSums_(channels_),
          centre_(channels_),
          offset_(channels_),
          tilt_(channels_),
          scale_(channels_) {}

    void operator()(Addresses at) {
        const float* const mean = readChannels(ports_.mean, at, channels_, 1);
        const float* const centre = centre_.fill([&](int64_t c) { return mean[c]; });
        gatherSums(at, centre);
        const double* const plain = plainSums_.collect();
        const double* const weighted = weightedSums_.collect();

        const float* const variance = readChannels(ports_.variance, at, channels_, 1);
        const auto deviation = [&](int64_t c) { return std::sqrt(variance[c] + epsilon_); };
        writeChannels(ports_.dbeta, at, [&](int64_t c) { return plain[c]; });
        writeChannels(ports_.dgamma, at, [&](int64_t c) { return weighted[c] / deviation(c); });
        if (!ports_.dx.exists()) return;

        const float* const gamma = readChannels(ports_.gamma, at, channels_, 2, 1);
        const double share = static_cast<double>(channels_) / static_cast<double>(ports_.x.size());
        const float* const scale = scale_.fill([&](int64_t c) { return gamma[c] / deviation(c); });
        const float* const offset = offset_.fill([&](int64_t c) { return plain[c] * share; });
        const float* const tilt = tilt_.fill([&](int64_t c) { return weighted[c] * share / (variance[c] + epsilon_); });
        parallelRanges(ports_.x.size(), tileLength(channels_), [&](int64_t, Range range) {
            const float* const dy = ports_.dy.read(at, range, 0);
            float* const dx = ports_.dx.prepare(at, range, 1);
            if (ownStatistics_) {
                const float* const x = ports_.x.read(at, range, 2);
                forEach(range.count,
                        [=](int64_t i) { dx[i] = (dy[i] - (offset[i] + (x[i] - centre[i]) * tilt[i])) * scale[i]; });
            } else {
                forEach(range.count, [=](int64_t i) { dx[i] = dy[i] * scale[i]; });
            }
            ports_.dx.write(at, range, dx);
        });
    }

private:
    void gatherSums(Addresses at, const float* centre) {
        parallelRanges(ports_.x.size(), tileLength(channels_), [&](int64_t part, Range range) {
            const float* const x = ports_.x.read(at, range, 0);
            const float* const dy = ports_.dy.read(at, range, 1);
            double* const plain = plainSums_.tile(part);
            double* const weighted = weightedSums_.tile(part);
            forEach(range.count, [=](int64_t i) {
                plain[i] += dy[i];
                weighted[i] += static_cast<double>(dy[i]) * (x[i] - centre[i]);
            });
        });
    }

    double epsilon_;
    bool ownStatistics_;
    Ports ports_;
    int64_t channels_;
    ChannelSums plainSums_, weightedSums_;
    ChannelTile centre_, offset_, tilt_, scale_;
};

}  // namespace

// One pass: sums of distances from the first row, in double, lose nothing that float32 could show.
Executable KernelMaker::operator()(const Moments& op) const {
    const int64_t channels = shape(op.x).back();
    return
        [channels, x = port(op.x), mean = port(op.mean), variance = port(op.variance), origins = ChannelTile(channels),
         sums = ChannelSums(channels), squares = ChannelSums(channels)](Addresses at) mutable {
            const float* const first = x.read(at, {0, channels}, 0);
            const float* const origin = origins.fill([&](int64_t c) { return std::isfinite(first[c]) ? first[c] : 0; });
            parallelRanges(x.size(), tileLength(channels), [&](int64_t part, Range range) {
                const float* const in = x.read(at, range, 0);
                forEach(range.count, [=, sum = sums.tile(part), square = squares.tile(part)](int64_t i) {
                    const double distance = static_cast<double>(in[i]) - origin[i];
                    sum[i] += distance;
                    square[i] += distance * distance;
                });
            });
            const double rows = static_cast<double>(x.size()) / static_cast<double>(channels);
            const double* const sum = sums.collect();
            const double* const square = squares.collect();
            writeChannels(mean, at, [&](int64_t c) { return origin[c] + sum[c] / rows; });
            writeChannels(variance, at, [&](int64_t c) { return std::abs(square[c] - sum[c] * sum[c] / rows) / rows; });
        };
}

Executable KernelMaker::operator()(const Normalize& op) const {
    const int64_t channels = shape(op.x).back();
    return [op, channels, x = port(op.x), y = port(op.y), means = port(op.mean), variances = port(op.variance),
            gammas = port(op.gamma), betas = port(op.beta), centres = ChannelTile(channels),
            scales = ChannelTile(channels), shifts = ChannelTile(channels)](Addresses at) mutable {
        const float* const mean = readChannels(means, at, channels, 0);
        const float* const variance = readChannels(variances, at, channels, 1);
        const float* const gamma = readChannels(gammas, at, channels, 2, 1);
        const float* const beta = readChannels(betas, at, channels, 3, 0);
        const float* const centre = centres.fill([&](int64_t c) { return mean[c]; });
        const float* const scale =
            scales.fill([&](int64_t c) { return gamma[c] / std::sqrt(variance[c] + op.epsilon); });
        const float* const shift = shifts.fill([&](int64_t c) { return beta[c]; });
        parallelRanges(x.size(), tileLength(channels), [&](int64_t, Range range) {
            const float* const in = x.read(at, range, 0);
            float* const out = y.prepare(at, range, 1);
            forEach(range.count, [=](int64_t i) { out[i] = (in[i] - centre[i]) * scale[i] + shift[i]; });
            y.write(at, range, out, op.then);
        });
    };
}

Executable KernelMaker::operator()(const NormalizeGrad& op) const {
    return NormalizeGradKernel(op, {port(op.x), port(op.mean), port(op.variance), port(op.gamma), port(op.dy),
                                    port(op.dx), port(op.dgamma), port(op.dbeta)});
}

Executable KernelMaker::operator()(const Softmax& op) const {
    return [width = shape(op.x).back(), x = port(op.x), y = port(op.y)](Addresses at) {
        parallelRanges(x.size(), width, [&](int64_t, Range row) {
            const float* const in = x.read(at, row, 0);
            float* const out = y.prepare(at, row, 1);
            const float top = *std::max_element(in, in + width);
            forEach(width, [=](int64_t i) { out[i] = math::exp(in[i] - top); });
            const auto total = static_cast<float>(std::reduce(out, out + width, 0.0));
            forEach(width, [=](int64_t i) { out[i] /= total; });
            y.write(at, row, out);
        });
    };
}

Executable KernelMaker::operator()(const SoftmaxGrad& op) const {
    return [width = shape(op.y).back(), y = port(op.y), dy = port(op.dy), dx = port(op.dx)](Addresses at) {
        parallelRanges(y.size(), width, [&](int64_t, Range row) {
            const float* const share = y.read(at, row, 0);
            const float* const given = dy.read(at, row, 1);
            float* const out = dx.prepare(at, row, 2);
            const auto expected = static_cast<float>(std::transform_reduce(share, share + width, given, 0.0));
            forEach(width, [=](int64_t i) { out[i] = share[i] * (given[i] - expected); });
            dx.write(at, row, out);
        });
    };
}

}  // namespace mantissa::cpu
