#pragma once

#include "engine/backends/gpu/kernels/forms.h"

namespace mantissa::gpu {

/// A line is a channel. The first launch finds the means, and the second the mean squares about those.
template <class T>
struct Averaging {
    using Sum = T;

    bool ofSquares;
    RowMask rows;
    Index channels;
    In x;
    T* means;
    Out y;

    MANTISSA_PORTABLE T operator()(Index channel, Share share) const {
        const T mean = ofSquares ? means[channel] : 0;
        T sum = 0;
        for (const Index row : share) {
            if (!rows.counts(row)) continue;
            const T apart = x.get<T>(row * channels + channel) - mean;
            sum += ofSquares ? apart * apart : apart;
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index channel, T sum) const {
        if (!ofSquares) means[channel] = sum / static_cast<T>(rows.counted());
        y.set(channel, sum / static_cast<T>(rows.counted()));
    }
};

template <class T>
struct Standardiser {
    Index channels;
    T epsilon;
    In x, mean, variance, gamma;

    MANTISSA_PORTABLE T deviation(Index channel) const { return std::sqrt(variance.get<T>(channel) + epsilon); }
    MANTISSA_PORTABLE T standard(Index i, Index channel, T deviation) const {
        return (x.get<T>(i) - mean.get<T>(channel)) / deviation;
    }
};

template <class T>
struct Normalizing {
    Standardiser<T> of;
    In beta;
    ElementFunction then;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            const Index c = i % of.channels;
            y.setThrough(then, i, of.standard(i, c, of.deviation(c)) * of.gamma.getOr(c, T(1)) + beta.getOr(c, T(0)));
        }
    }
};

/// The gradients of beta and of gamma.
template <class T>
struct NormalizingSums {
    using Sum = Two<T>;

    Standardiser<T> of;
    In dy;
    Sum* sums;
    Out dbeta, dgamma;

    MANTISSA_PORTABLE Sum operator()(Index channel, Share share) const {
        const T deviation = of.deviation(channel);
        Sum sum;
        for (const Index row : share) {
            const Index i = row * of.channels + channel;
            const T gradient = dy.get<T>(i);
            sum += {gradient, gradient * of.standard(i, channel, deviation)};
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
struct NormalizingBack {
    Standardiser<T> of;
    In dy;
    const Two<T>* sums;  // Null unless the statistics are the batch's own.
    RowMask rows;
    Out dx;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            const Index c = i % of.channels;
            const T deviation = of.deviation(c);
            const T viaStatistics =
                sums == nullptr || !rows.counts(i / of.channels)
                    ? 0
                    : (sums[c].first + of.standard(i, c, deviation) * sums[c].second) / static_cast<T>(rows.counted());
            dx.set(i, (dy.get<T>(i) - viaStatistics) * of.gamma.getOr(c, T(1)) / deviation);
        }
    }
};

}  // namespace mantissa::gpu
