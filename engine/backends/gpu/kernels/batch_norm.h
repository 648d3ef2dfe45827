#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Reduces to one output per channel. A first launch computes the means, and a second, with `isVariance`, the biased
/// variances.
template <class T>
struct ChannelMomentKernel {
    using Sum = T;

    bool isVariance;
    RowMask rows;
    Index channels;
    In x;
    T* means;
    Out y;

    MANTISSA_PORTABLE T operator()(Index channel, IndexRange indices) const {
        const T mean = isVariance ? means[channel] : 0;
        T sum = 0;
        for (const Index row : indices) {
            if (!rows.isValid(row)) continue;
            const T centred = x.get<T>(row * channels + channel) - mean;
            sum += isVariance ? centred * centred : centred;
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index channel, T sum) const {
        if (!isVariance) means[channel] = sum / static_cast<T>(rows.validRowCount());
        y.set(channel, sum / static_cast<T>(rows.validRowCount()));
    }
};

/// What batch normalization's forward and backward kernels all read.
template <class T>
struct BatchNormInputs {
    Index channels;
    T epsilon;
    In x, mean, variance, gamma;

    MANTISSA_PORTABLE T stddevOf(Index channel) const { return std::sqrt(variance.get<T>(channel) + epsilon); }
    MANTISSA_PORTABLE T normalized(Index i, Index channel, T stddev) const {
        return (x.get<T>(i) - mean.get<T>(channel)) / stddev;
    }
};

template <class T>
struct BatchNormKernel {
    BatchNormInputs<T> inputs;
    In beta;
    ElementFunction activation;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const Index c = i % inputs.channels;
            y.setActivated(
                activation, i,
                inputs.normalized(i, c, inputs.stddevOf(c)) * inputs.gamma.getOr(c, T(1)) + beta.getOr(c, T(0)));
        }
    }
};

/// The gradients of beta and gamma, with one output per channel. They also go to `sums`, for BatchNormInputGradKernel.
template <class T>
struct BatchNormParamGradKernel {
    using Sum = SumPair<T>;

    BatchNormInputs<T> inputs;
    In dy;
    Sum* sums;
    Out dbeta, dgamma;

    MANTISSA_PORTABLE Sum operator()(Index channel, IndexRange indices) const {
        const T stddev = inputs.stddevOf(channel);
        Sum sum;
        for (const Index row : indices) {
            const Index i = row * inputs.channels + channel;
            const T gradient = dy.get<T>(i);
            sum += {gradient, gradient * inputs.normalized(i, channel, stddev)};
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index channel, const Sum& sum) const {
        sums[channel] = sum;
        if (dbeta.exists()) dbeta.set(channel, sum.first);
        if (dgamma.exists()) dgamma.set(channel, sum.second);
    }
};

template <class T>
struct BatchNormInputGradKernel {
    BatchNormInputs<T> inputs;
    In dy;
    const SumPair<T>* sums;  // Null when moving statistics are used in place of the batch's.
    RowMask rows;
    Out dx;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const Index c = i % inputs.channels;
            const T stddev = inputs.stddevOf(c);
            const T viaStatistics = sums == nullptr || !rows.isValid(i / inputs.channels)
                                        ? 0
                                        : (sums[c].first + inputs.normalized(i, c, stddev) * sums[c].second) /
                                              static_cast<T>(rows.validRowCount());
            dx.set(i, (dy.get<T>(i) - viaStatistics) * inputs.gamma.getOr(c, T(1)) / stddev);
        }
    }
};

}  // namespace mantissa::gpu
