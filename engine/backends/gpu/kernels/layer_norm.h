#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// The statistics of one row. The mean is a double so that a row with a large offset keeps the digits of its spread.
template <class T>
struct RowStatistics {
    double mean;
    T rstd;  // 1 / sqrt(variance + epsilon)

    MANTISSA_INLINE Pack<T> normalized(const Pack<T>& x) const {
        return Pack<T>::of([&](Index k) { return static_cast<T>(x[k] - mean) * rstd; });
    }
};

/// What layer normalization's forward and backward kernels both read.
template <class T>
struct LayerNormInputs {
    bool subtractsMean;
    double epsilon;
    In x, gamma;

    template <class Row>
    MANTISSA_PORTABLE RowStatistics<T> statisticsOf(const Row& row) const {
        const auto meanOf = [&](const auto& termOf) {
            const double sum = row.sum([&](const PackPosition& at) {
                const Pack<T> values = x.load<T>(at.elements);
                return sumOverLanes(at.columns, [&](Index k) { return termOf(static_cast<double>(values[k])); });
            });
            return sum / row.width;
        };
        const double mean = subtractsMean ? meanOf([](double value) { return value; }) : 0;
        const double variance = meanOf([&](double value) { return (value - mean) * (value - mean); });
        return {mean, static_cast<T>(1 / std::sqrt(variance + epsilon))};
    }
};

template <class T>
struct LayerNormKernel {
    LayerNormInputs<T> inputs;
    In beta;
    Out y;

    template <class Row>
    MANTISSA_PORTABLE void operator()(const Row& row) const {
        const RowStatistics<T> statistics = inputs.statisticsOf(row);
        row.forEach([&](const PackPosition& at) {
            const Pack<T> normalized = statistics.normalized(inputs.x.template load<T>(at.elements)),
                          gammas = inputs.gamma.loadOr(at.columns, T(1)), betas = beta.loadOr(at.columns, T(0));
            y.set(at.elements, Pack<T>::of([&](Index k) { return normalized[k] * gammas[k] + betas[k]; }));
        });
    }
};

/// Writes the optional gradient of x, and saves each row's statistics for LayerNormParamGradKernel.
template <class T>
struct LayerNormInputGradKernel {
    LayerNormInputs<T> inputs;
    In dy;
    RowStatistics<T>* saved;
    Out dx;

    template <class Row>
    MANTISSA_PORTABLE void operator()(const Row& row) const {
        const RowStatistics<T> statistics = inputs.statisticsOf(row);
        row.once([&] { saved[row.index] = statistics; });
        if (!dx.exists()) return;
        // Returns the normalized x, and its gradient.
        const auto load = [&](const PackPosition& at) {
            const Pack<T> gradients = dy.load<T>(at.elements), gammas = inputs.gamma.loadOr(at.columns, T(1));
            return SumPair<Pack<T>>{statistics.normalized(inputs.x.template load<T>(at.elements)),
                                    Pack<T>::of([&](Index k) { return gradients[k] * gammas[k]; })};
        };
        const SumPair<double> sums = row.sum([&](const PackPosition& at) {
            const SumPair<Pack<T>> both = load(at);
            return sumOverLanes(
                at.columns, [&](Index k) { return SumPair<double>{both.second[k], both.second[k] * both.first[k]}; });
        });
        const auto viaMean = static_cast<T>(inputs.subtractsMean ? sums.first / row.width : 0),
                   viaVariance = static_cast<T>(sums.second / row.width);
        row.forEach([&](const PackPosition& at) {
            const SumPair<Pack<T>> both = load(at);
            dx.set(at.elements, Pack<T>::of([&](Index k) {
                       return (both.second[k] - (viaMean + both.first[k] * viaVariance)) * statistics.rstd;
                   }));
        });
    }
};

/// The gradients of beta and gamma, with one output for each pack of columns.
template <class T>
struct LayerNormParamGradKernel {
    using Sum = SumPair<Pack<T>>;

    Index width;
    In x, dy;
    const RowStatistics<T>* statistics;
    Out dbeta, dgamma;

    MANTISSA_PORTABLE Sum operator()(Index pack, IndexRange rows) const {
        Sum sum;
        for (const Index row : rows) {
            const Span span = PackPosition::inRow(row, pack, width).elements;
            const Pack<T> gradients = dy.load<T>(span), normalized = statistics[row].normalized(x.load<T>(span));
            sum += {gradients, Pack<T>::of([&](Index k) { return gradients[k] * normalized[k]; })};
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index pack, const Sum& sum) const {
        if (dbeta.exists()) dbeta.set(Span::ofPack(pack, width), sum.first);
        if (dgamma.exists()) dgamma.set(Span::ofPack(pack, width), sum.second);
    }
};

}  // namespace mantissa::gpu
