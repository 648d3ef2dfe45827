#include <numeric>

#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// Two sums that are taken in one loop.
struct Both {
    double first, second;

    Both operator+(const Both& other) const { return {first + other.first, second + other.second}; }
};

auto addingTo(double* firsts, double* seconds) {
    return [=](int64_t c, const Both& more) {
        firsts[c] += more.first;
        seconds[c] += more.second;
    };
}

/// A Normalize, before any rounding.
class Normalizer {
public:
    Normalizer(const Normalize& op, const std::vector<TensorType>& tensors)
        : epsilon_(op.epsilon),
          channels_(tensors[op.x].shape.back()),
          mean_(tensors, op.mean),
          variance_(tensors, op.variance),
          gamma_(tensors, op.gamma),
          beta_(tensors, op.beta),
          centres_(channels_),
          scales_(channels_),
          shifts_(channels_) {}

    /// Returns work(in, out, count), for a tile.
    auto prepare(Addresses at) {
        const float* const mean = readChannels(mean_, at, channels_, 0);
        const float* const variance = readChannels(variance_, at, channels_, 1);
        const float* const gamma = readChannels(gamma_, at, channels_, 2, 1);
        const float* const beta = readChannels(beta_, at, channels_, 3, 0);
        const float* const centre = centres_.fill([&](int64_t c) { return mean[c]; });
        const float* const scale =
            scales_.fill([&](int64_t c) { return gamma[c] / std::sqrt(variance[c] + epsilon_); });
        const float* const shift = shifts_.fill([&](int64_t c) { return beta[c]; });
        return [=, tiling = Tiling(channels_)](const float* in, float* out, int64_t count) {
            tiling.forEach(count, [=](int64_t i, int64_t c) { out[i] = (in[i] - centre[c]) * scale[c] + shift[c]; });
        };
    }

private:
    double epsilon_;
    int64_t channels_;
    FloatPort mean_, variance_, gamma_, beta_;
    ChannelStrip centres_, scales_, shifts_;
};

class NormalizeGradKernel {
public:
    NormalizeGradKernel(const NormalizeGrad& op, const std::vector<TensorType>& tensors)
        : epsilon_(op.epsilon),
          ownStatistics_(op.ownStatistics),
          ports_{{tensors, op.x},  {tensors, op.mean}, {tensors, op.variance}, {tensors, op.gamma},
                 {tensors, op.dy}, {tensors, op.dx},   {tensors, op.dgamma},   {tensors, op.dbeta}},
          channels_(ports_.mean.size()),
          tiling_(channels_),
          plainSums_(channels_),
          weightedSums_(channels_),
          centre_(channels_),
          offset_(channels_),
          tilt_(channels_),
          scale_(channels_) {}

    void operator()(Addresses at) {
        run(at, [&](Range range, const float*) { return ports_.dy.read(at, range, 1); });
    }

    /// gradientAt(range, x) gives dy, and sees that it is stored. It may use any scratch slot but the first.
    template <class GradientAt>
    void run(Addresses at, const GradientAt& gradientAt) {
        const float* const mean = readChannels(ports_.mean, at, channels_, 1);
        const float* const centre = centre_.fill([&](int64_t c) { return mean[c]; });
        gatherSums(at, centre, gradientAt);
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
        tiling_.forEachTile(ports_.x.size(), [&](int64_t, Range range) {
            const float* const dy = ports_.dy.read(at, range, 0);
            float* const dx = ports_.dx.prepare(at, range, 1);
            if (ownStatistics_) {
                const float* const x = ports_.x.read(at, range, 2);
                tiling_.forEach(range.count, [=](int64_t i, int64_t c) {
                    dx[i] = (dy[i] - (offset[c] + (x[i] - centre[c]) * tilt[c])) * scale[c];
                });
            } else {
                tiling_.forEach(range.count, [=](int64_t i, int64_t c) { dx[i] = dy[i] * scale[c]; });
            }
            ports_.dx.write(at, range, dx);
        });
    }

private:
    struct Ports {
        FloatPort x, mean, variance, gamma, dy, dx, dgamma, dbeta;
    };

    template <class GradientAt>
    void gatherSums(Addresses at, const float* centre, const GradientAt& gradientAt) {
        tiling_.forEachTile(ports_.x.size(), [&](int64_t part, Range range) {
            const float* const x = ports_.x.read(at, range, 0);
            const float* const dy = gradientAt(range, x);
            tiling_.sum(
                range.count,
                [=](int64_t i, int64_t c) { return Both{dy[i], static_cast<double>(dy[i]) * (x[i] - centre[c])}; },
                addingTo(plainSums_.strip(part), weightedSums_.strip(part)));
        });
    }

    double epsilon_;
    bool ownStatistics_;
    Ports ports_;
    int64_t channels_;
    Tiling tiling_;
    ChannelSums plainSums_, weightedSums_;
    ChannelStrip centre_, offset_, tilt_, scale_;
};

}  // namespace

// One pass: sums of distances from the first row, in double, lose nothing that float32 could show.
Executable KernelMaker::operator()(const Moments& op) const {
    const int64_t channels = shape(op.x).back();
    return
        [channels, x = port(op.x), mean = port(op.mean), variance = port(op.variance), origins = ChannelStrip(channels),
         sums = ChannelSums(channels), squares = ChannelSums(channels)](Addresses at) mutable {
            const float* const first = x.read(at, {0, channels}, 0);
            const float* const origin = origins.fill([&](int64_t c) { return std::isfinite(first[c]) ? first[c] : 0; });
            const Tiling tiling(channels);
            tiling.forEachTile(x.size(), [&](int64_t part, Range range) {
                tiling.sum(
                    range.count,
                    [origin, in = x.read(at, range, 0)](int64_t i, int64_t c) {
                        const double distance = static_cast<double>(in[i]) - origin[c];
                        return Both{distance, distance * distance};
                    },
                    addingTo(sums.strip(part), squares.strip(part)));
            });
            const double rows = static_cast<double>(x.size()) / static_cast<double>(channels);
            const double* const sum = sums.collect();
            const double* const square = squares.collect();
            writeChannels(mean, at, [&](int64_t c) { return origin[c] + sum[c] / rows; });
            writeChannels(variance, at, [&](int64_t c) { return std::abs(square[c] - sum[c] * sum[c] / rows) / rows; });
        };
}

Executable KernelMaker::operator()(const Normalize& op) const {
    return [then = op.then, length = Tiling(shape(op.x).back()).tile(), x = port(op.x), y = port(op.y),
            normalizer = Normalizer(op, tensors_)](Addresses at) mutable {
        const auto normalize = normalizer.prepare(at);
        parallelRanges(x.size(), length, [&](int64_t, Range range) {
            float* const out = y.prepare(at, range, 1);
            normalize(x.read(at, range, 0), out, range.count);
            y.write(at, range, out, then, {x.after(at, range), y.after(at, range)});
        });
    };
}

Executable KernelMaker::operator()(const NormalizeGrad& op) const {
    return NormalizeGradKernel(op, tensors_);
}

Executable KernelMaker::activatedNormalizeGrad(std::span<const Operation> operations) const {
    if (operations.size() < 3) return {};
    const auto* const again = std::get_if<Normalize>(operations.data());
    const auto* const activation = std::get_if<MapGrad>(&operations[1]);
    const auto* const last = std::get_if<NormalizeGrad>(&operations[2]);
    if (again == nullptr || activation == nullptr || last == nullptr || !again->transient ||
        !again->then.isIdentity() || activation->x != again->y || last->dy != activation->dx || last->x != again->x)
        return {};
    return [function = activation->function, normalizer = Normalizer(*again, tensors_), source = port(again->x),
            y = port(again->y), given = port(activation->dy), dy = port(last->dy),
            rest = NormalizeGradKernel(*last, tensors_)](Addresses at) mutable {
        const auto normalize = normalizer.prepare(at);
        rest.run(at, [&](Range range, const float* x) {
            float *const normalized = scratch(1, range.count), *const out = dy.prepare(at, range, 2);
            const float* const in = given.read(at, range, 3);
            normalize(x, normalized, range.count);
            y.round(normalized, normalized, range.count);
            applyGradient(function, normalized, in, out, range.count,
                          {source.after(at, range), given.after(at, range), dy.after(at, range)});
            dy.write(at, range, out);
            return dy.read(at, range, 2);
        });
    };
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
