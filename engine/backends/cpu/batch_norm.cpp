#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/per_channel.h"
#include "engine/backends/cpu/tensor_views.h"

namespace mantissa::cpu {
namespace {

/// Two sums that are accumulated in one loop.
struct SumPair {
    double first, second;

    SumPair operator+(const SumPair& other) const { return {first + other.first, second + other.second}; }
};

auto addingTo(double* firsts, double* seconds) {
    return [=](int64_t c, const SumPair& terms) {
        firsts[c] += terms.first;
        seconds[c] += terms.second;
    };
}

/// The arithmetic of a BatchNorm, shared by the forward kernel and the fused backward kernel that recomputes it.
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

    void loadParameters(Addresses at) {
        const float* const mean = readChannels(mean_, at, channels_, 0);
        const float* const variance = readChannels(variance_, at, channels_, 1);
        const float* const gamma = readChannels(gamma_, at, channels_, 2, 1);
        const float* const beta = readChannels(beta_, at, channels_, 3, 0);
        centres_.fill([&](int64_t c) { return mean[c]; });
        scales_.fill([&](int64_t c) { return gamma[c] / std::sqrt(variance[c] + epsilon_); });
        shifts_.fill([&](int64_t c) { return beta[c]; });
    }

    const ChannelTiling& tiling() const { return tiling_; }

    /// Calls use(offset, normalised value) for each element of a tile.
    template <class View, class Use>
    void forEachValue(View x, int64_t count, const Use& use) const {
        tiling_.forEach(count, [x, use, centre = centres_.values(), scale = scales_.values(), shift = shifts_.values()](
                                   int64_t i, int64_t c) { use(i, (x[i] - centre[c]) * scale[c] + shift[c]); });
    }

    /// Writes the normalised values to `out`, rounded to y's format.
    template <class View>
    void roundedValues(View x, int64_t count, const FloatAccessor& y, float* out) const {
        forEachValue(x, count, [out](int64_t i, float value) { out[i] = View::rounded(value); });
        View::finishRounding(y, out, count);
    }

private:
    double epsilon_;
    int64_t channels_;
    ChannelTiling tiling_;
    FloatAccessor mean_, variance_, gamma_, beta_;
    ChannelStrip centres_, scales_, shifts_;
};

/// Batch norm's backward pass, in two passes over the data: the per-channel sums of dy and dy * (x - mean), and then
/// dx.
class BatchNormGradKernel {
public:
    BatchNormGradKernel(const BatchNormGrad& op, const std::vector<TensorType>& tensors)
        : epsilon_(op.epsilon),
          usesBatchStatistics_(op.usesBatchStatistics),
          accessors_{{tensors, op.x},  {tensors, op.mean}, {tensors, op.variance}, {tensors, op.gamma},
                     {tensors, op.dy}, {tensors, op.dx},   {tensors, op.dgamma},   {tensors, op.dbeta}},
          channels_(accessors_.mean.size()),
          tiling_(channels_),
          sumDy_(channels_),
          sumDyXmu_(channels_),
          centre_(channels_),
          offset_(channels_),
          projection_(channels_),
          scale_(channels_) {}

    void operator()(Addresses at) {
        dispatchView([&]<class View>(View) { run<View>(at, [](Range, View) {}); }, accessors_.x, accessors_.dy,
                     output());
    }

    /// The tensor that counts as the output in choosing a view: dx, or dy if there is no dx.
    const FloatAccessor& output() const { return accessors_.dx.exists() ? accessors_.dx : accessors_.dy; }

    /// makeGradient(range, x) must make sure that this range of dy is stored. It may use any scratch slot but 0.
    template <class View, class MakeGradient>
    void run(Addresses at, const MakeGradient& makeGradient) {
        const float* const mean = readChannels(accessors_.mean, at, channels_, 1);
        const float* const centre = centre_.fill([&](int64_t c) { return mean[c]; });
        accumulateSums<View>(at, centre, makeGradient);
        const double* const sumDy = sumDy_.reduce();
        const double* const sumDyXmu = sumDyXmu_.reduce();

        const float* const variance = readChannels(accessors_.variance, at, channels_, 1);
        const auto deviation = [&](int64_t c) { return std::sqrt(variance[c] + epsilon_); };
        writeChannels(accessors_.dbeta, at, [&](int64_t c) { return sumDy[c]; });
        writeChannels(accessors_.dgamma, at, [&](int64_t c) { return sumDyXmu[c] / deviation(c); });
        if (!accessors_.dx.exists()) return;

        const float* const gamma = readChannels(accessors_.gamma, at, channels_, 2, 1);
        const double inverseCount = static_cast<double>(channels_) / static_cast<double>(accessors_.x.size());
        const float* const scale = scale_.fill([&](int64_t c) { return gamma[c] / deviation(c); });
        const float* const offset = offset_.fill([&](int64_t c) { return sumDy[c] * inverseCount; });
        const float* const projection =
            projection_.fill([&](int64_t c) { return sumDyXmu[c] * inverseCount / (variance[c] + epsilon_); });
        tiling_.forEachTile(accessors_.x.size(), [&](int64_t, Range range) {
            const View dy = View::of(accessors_.dy, at, range, 0), dx = View::forWriting(accessors_.dx, at, range, 1);
            if (usesBatchStatistics_) {
                tiling_.forEach(range.count, [=, x = View::of(accessors_.x, at, range, 2)](int64_t i, int64_t c) {
                    dx.set(i, (dy[i] - (offset[c] + (x[i] - centre[c]) * projection[c])) * scale[c]);
                });
            } else {
                tiling_.forEach(range.count, [=](int64_t i, int64_t c) { dx.set(i, dy[i] * scale[c]); });
            }
            dx.finish(accessors_.dx, at, range);
        });
    }

private:
    struct Accessors {
        FloatAccessor x, mean, variance, gamma, dy, dx, dgamma, dbeta;
    };

    template <class View, class MakeGradient>
    void accumulateSums(Addresses at, const float* centre, const MakeGradient& makeGradient) {
        tiling_.forEachTile(accessors_.x.size(), [&](int64_t part, Range range) {
            const View x = View::of(accessors_.x, at, range, 0);
            makeGradient(range, x);
            const View dy = View::of(accessors_.dy, at, range, 1);
            tiling_.sum(
                range.count,
                [=](int64_t i, int64_t c) { return SumPair{dy[i], static_cast<double>(dy[i]) * (x[i] - centre[c])}; },
                addingTo(sumDy_.strip(part), sumDyXmu_.strip(part)));
        });
    }

    double epsilon_;
    bool usesBatchStatistics_;
    Accessors accessors_;
    int64_t channels_;
    ChannelTiling tiling_;
    ChannelSums sumDy_, sumDyXmu_;
    ChannelStrip centre_, offset_, projection_, scale_;
};

}  // namespace

// One-pass variance by the shifted-data algorithm: sums of differences from the first row, in double, lose nothing that
// float32 could show.
Executable KernelFactory::operator()(const Moments& op) const {
    const int64_t channels = shape(op.x).back();
    return [channels, x = accessor(op.x), mean = accessor(op.mean), variance = accessor(op.variance),
            origins = ChannelStrip(channels), sums = ChannelSums(channels),
            squares = ChannelSums(channels)](Addresses at) mutable {
        const float* const first = x.read(at, {0, channels}, 0);
        const float* const origin = origins.fill([&](int64_t c) { return std::isfinite(first[c]) ? first[c] : 0; });
        const ChannelTiling tiling(channels);
        tiling.forEachTile(x.size(), [&](int64_t part, Range range) {
            tiling.sum(
                range.count,
                [origin, in = x.read(at, range, 0)](int64_t i, int64_t c) {
                    const double difference = static_cast<double>(in[i]) - origin[c];
                    return SumPair{difference, difference * difference};
                },
                addingTo(sums.strip(part), squares.strip(part)));
        });
        const double rows = static_cast<double>(x.size()) / static_cast<double>(channels);
        const double* const sum = sums.reduce();
        const double* const square = squares.reduce();
        writeChannels(mean, at, [&](int64_t c) { return origin[c] + sum[c] / rows; });
        writeChannels(variance, at, [&](int64_t c) { return std::abs(square[c] - sum[c] * sum[c] / rows) / rows; });
    };
}

Executable KernelFactory::operator()(const BatchNorm& op) const {
    return [activation = op.activation, x = accessor(op.x), y = accessor(op.y),
            normalizer = Normalizer(op, tensors_)](Addresses at) mutable {
        normalizer.loadParameters(at);
        const auto normalize = [&]<class View>(View, Range range) {
            const View in = View::of(x, at, range, 0);
            if (activation.isIdentity()) {
                const View out = View::forWriting(y, at, range, 1);
                normalizer.forEachValue(in, range.count, [out](int64_t i, float value) { out.set(i, value); });
                return out.finish(y, at, range);
            }
            float* const values = scratch(2, range.count);
            float* const out = y.outputBuffer(at, range, 1);
            normalizer.roundedValues(in, range.count, y, values);
            applyFunction(activation, values, out, range.count, {x.hintAfter(at, range), y.hintAfter(at, range)});
            y.write(at, range, out);
        };
        normalizer.tiling().forEachTile(
            x.size(), [&](int64_t, Range range) { dispatchView([&](auto kind) { normalize(kind, range); }, x, y); });
    };
}

Executable KernelFactory::operator()(const BatchNormGrad& op) const {
    return BatchNormGradKernel(op, tensors_);
}

Executable KernelFactory::fusedBatchNormActivationGrad(std::span<const Operation> operations) const {
    if (operations.size() < 3) return {};
    const auto* const recomputed = std::get_if<BatchNorm>(operations.data());
    const auto* const activation = std::get_if<MapGrad>(&operations[1]);
    const auto* const normGrad = std::get_if<BatchNormGrad>(&operations[2]);
    if (recomputed == nullptr || activation == nullptr || normGrad == nullptr || !recomputed->transient ||
        !recomputed->activation.isIdentity() || activation->x != recomputed->y || normGrad->dy != activation->dx ||
        normGrad->x != recomputed->x)
        return {};
    return [function = activation->function, normalizer = Normalizer(*recomputed, tensors_),
            source = accessor(recomputed->x), y = accessor(recomputed->y), outputGradient = accessor(activation->dy),
            dy = accessor(normGrad->dy), gradKernel = BatchNormGradKernel(*normGrad, tensors_)](Addresses at) mutable {
        normalizer.loadParameters(at);
        const auto activationBackward = [&](Range range, auto x) {
            float *const normalized = scratch(1, range.count), *const out = dy.outputBuffer(at, range, 2);
            normalizer.roundedValues(x, range.count, y, normalized);
            applyGradient(function, normalized, outputGradient.read(at, range, 3), out, range.count,
                          {source.hintAfter(at, range), outputGradient.hintAfter(at, range), dy.hintAfter(at, range)});
            dy.write(at, range, out);
        };
        dispatchView([&]<class View>(View) { gradKernel.run<View>(at, activationBackward); }, source, y, dy,
                     gradKernel.output());
    };
}

}  // namespace mantissa::cpu
