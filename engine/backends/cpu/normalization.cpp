#include <numeric>

#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/views.h"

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

/// The arithmetic of a BatchNorm.
class Normalizer {
public:
    Normalizer(const BatchNorm& op, const std::vector<TensorType>& tensors)
        : epsilon_(op.epsilon),
          channels_(tensors[op.x].shape.back()),
          tiling_(channels_),
          mean_(tensors, op.mean),
          variance_(tensors, op.variance),
          gamma_(tensors, op.gamma),
          beta_(tensors, op.beta),
          centres_(channels_),
          scales_(channels_),
          shifts_(channels_) {}

    void prepare(Addresses at) {
        const float* const mean = readChannels(mean_, at, channels_, 0);
        const float* const variance = readChannels(variance_, at, channels_, 1);
        const float* const gamma = readChannels(gamma_, at, channels_, 2, 1);
        const float* const beta = readChannels(beta_, at, channels_, 3, 0);
        centres_.fill([&](int64_t c) { return mean[c]; });
        scales_.fill([&](int64_t c) { return gamma[c] / std::sqrt(variance[c] + epsilon_); });
        shifts_.fill([&](int64_t c) { return beta[c]; });
    }

    const Tiling& tiling() const { return tiling_; }

    /// Calls use(place, value) for a tile.
    template <class View, class Use>
    void forEachValue(View x, int64_t count, const Use& use) const {
        tiling_.forEach(count, [x, use, centre = centres_.values(), scale = scales_.values(), shift = shifts_.values()](
                                   int64_t i, int64_t c) { use(i, (x[i] - centre[c]) * scale[c] + shift[c]); });
    }

    /// Rounded as `y` would hold them.
    template <class View>
    void roundedValues(View x, int64_t count, const FloatPort& y, float* out) const {
        forEachValue(x, count, [out](int64_t i, float value) { out[i] = View::rounded(value); });
        View::finishRounding(y, out, count);
    }

private:
    double epsilon_;
    int64_t channels_;
    Tiling tiling_;
    FloatPort mean_, variance_, gamma_, beta_;
    ChannelStrip centres_, scales_, shifts_;
};

class NormalizeGradKernel {
public:
    NormalizeGradKernel(const BatchNormGrad& op, const std::vector<TensorType>& tensors)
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
        withViewOf([&]<class View>(View) { run<View>(at, [](Range, View) {}); }, ports_.x, ports_.dy, written());
    }

    /// Where there is no dx, any port that is there anyway.
    const FloatPort& written() const { return ports_.dx.exists() ? ports_.dx : ports_.dy; }

    /// makeGradient(range, x) sees that dy is stored. It may use any scratch slot but the first.
    template <class View, class MakeGradient>
    void run(Addresses at, const MakeGradient& makeGradient) {
        const float* const mean = readChannels(ports_.mean, at, channels_, 1);
        const float* const centre = centre_.fill([&](int64_t c) { return mean[c]; });
        gatherSums<View>(at, centre, makeGradient);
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
            const View dy = View::of(ports_.dy, at, range, 0), dx = View::toFill(ports_.dx, at, range, 1);
            if (ownStatistics_) {
                tiling_.forEach(range.count, [=, x = View::of(ports_.x, at, range, 2)](int64_t i, int64_t c) {
                    dx.set(i, (dy[i] - (offset[c] + (x[i] - centre[c]) * tilt[c])) * scale[c]);
                });
            } else {
                tiling_.forEach(range.count, [=](int64_t i, int64_t c) { dx.set(i, dy[i] * scale[c]); });
            }
            dx.finish(ports_.dx, at, range);
        });
    }

private:
    struct Ports {
        FloatPort x, mean, variance, gamma, dy, dx, dgamma, dbeta;
    };

    template <class View, class MakeGradient>
    void gatherSums(Addresses at, const float* centre, const MakeGradient& makeGradient) {
        tiling_.forEachTile(ports_.x.size(), [&](int64_t part, Range range) {
            const View x = View::of(ports_.x, at, range, 0);
            makeGradient(range, x);
            const View dy = View::of(ports_.dy, at, range, 1);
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

Executable KernelMaker::operator()(const BatchNorm& op) const {
    return
        [then = op.then, x = port(op.x), y = port(op.y), normalizer = Normalizer(op, tensors_)](Addresses at) mutable {
            normalizer.prepare(at);
            const auto normalize = [&]<class View>(View, Range range) {
                const View in = View::of(x, at, range, 0);
                if (then.isIdentity()) {
                    const View out = View::toFill(y, at, range, 1);
                    normalizer.forEachValue(in, range.count, [out](int64_t i, float value) { out.set(i, value); });
                    return out.finish(y, at, range);
                }
                float* const values = scratch(2, range.count);
                float* const out = y.prepare(at, range, 1);
                normalizer.roundedValues(in, range.count, y, values);
                applyFunction(then, values, out, range.count, {x.after(at, range), y.after(at, range)});
                y.write(at, range, out);
            };
            normalizer.tiling().forEachTile(
                x.size(), [&](int64_t, Range range) { withViewOf([&](auto kind) { normalize(kind, range); }, x, y); });
        };
}

Executable KernelMaker::operator()(const BatchNormGrad& op) const {
    return NormalizeGradKernel(op, tensors_);
}

Executable KernelMaker::activatedNormalizeGrad(std::span<const Operation> operations) const {
    if (operations.size() < 3) return {};
    const auto* const again = std::get_if<BatchNorm>(operations.data());
    const auto* const activation = std::get_if<MapGrad>(&operations[1]);
    const auto* const last = std::get_if<BatchNormGrad>(&operations[2]);
    if (again == nullptr || activation == nullptr || last == nullptr || !again->transient ||
        !again->then.isIdentity() || activation->x != again->y || last->dy != activation->dx || last->x != again->x)
        return {};
    return [function = activation->function, normalizer = Normalizer(*again, tensors_), source = port(again->x),
            y = port(again->y), given = port(activation->dy), dy = port(last->dy),
            rest = NormalizeGradKernel(*last, tensors_)](Addresses at) mutable {
        normalizer.prepare(at);
        const auto passThroughActivation = [&](Range range, auto x) {
            float *const normalized = scratch(1, range.count), *const out = dy.prepare(at, range, 2);
            normalizer.roundedValues(x, range.count, y, normalized);
            applyGradient(function, normalized, given.read(at, range, 3), out, range.count,
                          {source.after(at, range), given.after(at, range), dy.after(at, range)});
            dy.write(at, range, out);
        };
        withViewOf([&]<class View>(View) { rest.run<View>(at, passThroughActivation); }, source, y, dy, rest.written());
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
