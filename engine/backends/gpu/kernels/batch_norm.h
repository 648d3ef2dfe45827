#pragma once

#include "engine/backends/gpu/kernels/activations.h"
#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Reduces to one output for each pack of channels. A first launch computes the means, and a second, with `isVariance`,
/// the biased variances.
template <class T>
struct ChannelMomentKernel {
    using Sum = Pack<T>;

    bool isVariance;
    RowMask mask;
    Index channels;
    In x;
    Destination means;  // Unrounded.
    Out y;

    MANTISSA_PORTABLE Sum operator()(Index pack, IndexRange rows) const {
        const Span columns = Span::ofPack(pack, channels);
        const Pack<T> mean = isVariance ? means.in().load<T>(columns) : Pack<T>{};
        Sum sum{};
        for (const Index row : rows) {
            if (!mask.isValid(row)) continue;
            const Pack<T> values = x.load<T>(columns + row * channels);
            sum += Pack<T>::of([&](Index k) {
                const T centred = values[k] - mean[k];
                return isVariance ? centred * centred : centred;
            });
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index pack, const Sum& sum) const {
        const auto count = static_cast<T>(mask.validRowCount());
        const auto moments = Pack<T>::of([&](Index k) { return sum[k] / count; });
        if (!isVariance) means.put(Span::ofPack(pack, channels), moments);
        y.set(Span::ofPack(pack, channels), moments);
    }
};

/// The statistics of a pack of channels.
template <class T>
struct ChannelStatistics {
    Pack<T> mean, rstd;  // 1 / sqrt(variance + epsilon)

    MANTISSA_INLINE Pack<T> normalized(const Pack<T>& x) const {
        return Pack<T>::of([&](Index k) { return (x[k] - mean[k]) * rstd[k]; });
    }
};

/// What batch normalization's forward and backward kernels all read.
template <class T>
struct BatchNormInputs {
    Index channels;
    T epsilon;
    In x, mean, variance, gamma;

    MANTISSA_INLINE ChannelStatistics<T> statisticsOf(Span columns) const {
        const Pack<T> variances = variance.load<T>(columns);
        return {mean.load<T>(columns), Pack<T>::of([&](Index k) { return reciprocalRoot(variances[k] + epsilon); })};
    }

    MANTISSA_INLINE static T reciprocalRoot(T value) {
#ifdef __CUDA_ARCH__
        return rsqrt(value);
#else
        return 1 / std::sqrt(value);
#endif
    }
};

template <class T>
struct BatchNormKernel {
    BatchNormInputs<T> inputs;
    In beta;
    ElementFunction activation;
    Out y;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        const Pack<T> normalized = inputs.statisticsOf(at.columns).normalized(inputs.x.template load<T>(at.elements)),
                      gammas = inputs.gamma.loadOr(at.columns, T(1)), betas = beta.loadOr(at.columns, T(0));
        setActivated(y, activation, at.elements,
                     Pack<T>::of([&](Index k) { return normalized[k] * gammas[k] + betas[k]; }));
    }
};

/// The gradients of beta and gamma, with one output for each pack of channels. Their unrounded means over the rows go
/// to `means`, for BatchNormInputGradKernel.
template <class T>
struct BatchNormParamGradKernel {
    using Sum = SumPair<Pack<T>>;

    BatchNormInputs<T> inputs;
    In dy;
    RowMask mask;
    Sum* means;
    Out dbeta, dgamma;

    MANTISSA_PORTABLE Sum operator()(Index pack, IndexRange rows) const {
        const Span columns = Span::ofPack(pack, inputs.channels);
        const ChannelStatistics<T> statistics = inputs.statisticsOf(columns);
        Sum sum;
        for (const Index row : rows) {
            const Span span = columns + row * inputs.channels;
            const Pack<T> gradients = dy.load<T>(span),
                          normalized = statistics.normalized(inputs.x.template load<T>(span));
            sum += {gradients, Pack<T>::of([&](Index k) { return gradients[k] * normalized[k]; })};
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index pack, const Sum& sum) const {
        const auto count = static_cast<T>(mask.validRowCount());
        means[pack] = {Pack<T>::of([&](Index k) { return sum.first[k] / count; }),
                       Pack<T>::of([&](Index k) { return sum.second[k] / count; })};
        if (dbeta.exists()) dbeta.set(Span::ofPack(pack, inputs.channels), sum.first);
        if (dgamma.exists()) dgamma.set(Span::ofPack(pack, inputs.channels), sum.second);
    }
};

template <class T>
struct BatchNormInputGradKernel {
    BatchNormInputs<T> inputs;
    In dy;
    const SumPair<Pack<T>>* means;  // Null when moving statistics are used in place of the batch's.
    RowMask mask;
    Out dx;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        const ChannelStatistics<T> statistics = inputs.statisticsOf(at.columns);
        const Pack<T> gammas = inputs.gamma.loadOr(at.columns, T(1));
        Pack<T> gradients = dy.load<T>(at.elements);
        if (means != nullptr && mask.isValid(at.row)) {
            const SumPair<Pack<T>> mean = means[at.columns.first / kPackSize];
            const Pack<T> normalized = statistics.normalized(inputs.x.template load<T>(at.elements));
            forEachLane<T>([&](Index k) { gradients[k] -= mean.first[k] + normalized[k] * mean.second[k]; });
        }
        dx.set(at.elements, Pack<T>::of([&](Index k) { return gradients[k] * gammas[k] * statistics.rstd[k]; }));
    }
};

}  // namespace mantissa::gpu
