#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// The statistics of one row. `rstd` is 1 / sqrt(variance + epsilon).
template <class T>
struct LayerNormRowStats {
    double mean;
    T rstd;
    SumPair<T> gradient;  // The means of dy × gamma, and of dy × gamma × the normalized x.
};

/// Reduces to one output per row. It is launched once per stage, and each stage fills in one more field of
/// LayerNormRowStats.
template <class T>
struct LayerNormStatsKernel {
    using Sum = SumPair<double>;
    enum Stage { Mean, Variance, Gradient };

    Stage stage;
    bool subtractMean;
    Index width;
    double epsilon;
    In x;
    LayerNormRowStats<T>* rows;
    In gamma{}, dy{};

    MANTISSA_PORTABLE T normalizedAt(Index row, Index column) const {
        return static_cast<T>(x.get<T>(row * width + column) - rows[row].mean) * rows[row].rstd;
    }
    MANTISSA_PORTABLE T dnormalizedAt(Index row, Index column) const {
        return dy.get<T>(row * width + column) * gamma.getOr(column, T(1));
    }

    MANTISSA_PORTABLE Sum operator()(Index row, IndexRange indices) const {
        Sum sum;
        for (const Index column : indices) {
            if (stage == Gradient) {
                sum += {dnormalizedAt(row, column), dnormalizedAt(row, column) * normalizedAt(row, column)};
            } else {
                const double centred = x.get<T>(row * width + column) - (stage == Mean ? 0 : rows[row].mean);
                sum += {centred, centred * centred};
            }
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index row, const Sum& sum) const {
        const double first = subtractMean ? sum.first / width : 0, second = sum.second / width;
        if (stage == Mean) rows[row].mean = first;
        if (stage == Variance) rows[row].rstd = static_cast<T>(1 / std::sqrt(second + epsilon));
        if (stage == Gradient) rows[row].gradient = {static_cast<T>(first), static_cast<T>(second)};
    }
};

/// Writes y, or the gradient of x once the statistics have reached the Gradient stage.
template <class T>
struct LayerNormKernel {
    LayerNormStatsKernel<T> stats;
    In beta;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const Index row = i / stats.width, column = i % stats.width;
            const T normalized = stats.normalizedAt(row, column);
            const LayerNormRowStats<T>& rowStats = stats.rows[row];
            y.set(i, stats.stage == LayerNormStatsKernel<T>::Gradient
                         ? (stats.dnormalizedAt(row, column) -
                            (rowStats.gradient.first + normalized * rowStats.gradient.second)) *
                               rowStats.rstd
                         : normalized * stats.gamma.getOr(column, T(1)) + beta.getOr(column, T(0)));
        }
    }
};

/// The gradients of beta and gamma, with one output per column.
template <class T>
struct LayerNormParamGradKernel {
    using Sum = SumPair<T>;

    LayerNormStatsKernel<T> stats;
    Out dbeta, dgamma;

    MANTISSA_PORTABLE Sum operator()(Index column, IndexRange indices) const {
        Sum sum;
        for (const Index row : indices) {
            const T gradient = stats.dy.template get<T>(row * stats.width + column);
            sum += {gradient, gradient * stats.normalizedAt(row, column)};
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index column, const Sum& sum) const {
        if (dbeta.exists()) dbeta.set(column, sum.first);
        if (dgamma.exists()) dgamma.set(column, sum.second);
    }
};

}  // namespace mantissa::gpu
