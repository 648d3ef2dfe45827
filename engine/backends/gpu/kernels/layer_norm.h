#pragma once

#include "engine/backends/gpu/kernels/forms.h"

namespace mantissa::gpu {

template <class T>
struct RowSpread {
    double mean;
    T factor;
    Two<T> gradient;  // The means of dy × gamma, and of that times the standardised x.
};

/// A line is a row. Each stage finds one more part of its RowSpread.
template <class T>
struct RowSpreading {
    using Sum = Two<double>;
    enum Stage { Mean, Spread, Gradient };

    Stage stage;
    bool centres;
    Index width;
    double epsilon;
    In x;
    RowSpread<T>* rows;
    In gamma{}, dy{};

    MANTISSA_PORTABLE T standard(Index row, Index column) const {
        return static_cast<T>(x.get<T>(row * width + column) - rows[row].mean) * rows[row].factor;
    }
    MANTISSA_PORTABLE T dstandard(Index row, Index column) const {
        return dy.get<T>(row * width + column) * gamma.getOr(column, T(1));
    }

    MANTISSA_PORTABLE Sum operator()(Index row, Share share) const {
        Sum sum;
        for (const Index column : share) {
            if (stage == Gradient) {
                sum += {dstandard(row, column), dstandard(row, column) * standard(row, column)};
            } else {
                const double apart = x.get<T>(row * width + column) - (stage == Mean ? 0 : rows[row].mean);
                sum += {apart, apart * apart};
            }
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index row, const Sum& sum) const {
        const double first = centres ? sum.first / width : 0, second = sum.second / width;
        if (stage == Mean) rows[row].mean = first;
        if (stage == Spread) rows[row].factor = static_cast<T>(1 / std::sqrt(second + epsilon));
        if (stage == Gradient) rows[row].gradient = {static_cast<T>(first), static_cast<T>(second)};
    }
};

/// Writes y, or after the last stage the gradient of x.
template <class T>
struct Standardizing {
    RowSpreading<T> of;
    In beta;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            const Index row = i / of.width, column = i % of.width;
            const T standard = of.standard(row, column);
            const RowSpread<T>& spread = of.rows[row];
            y.set(i, of.stage == RowSpreading<T>::Gradient
                         ? (of.dstandard(row, column) - (spread.gradient.first + standard * spread.gradient.second)) *
                               spread.factor
                         : standard * of.gamma.getOr(column, T(1)) + beta.getOr(column, T(0)));
        }
    }
};

/// A line is a column.
template <class T>
struct StandardizingSums {
    using Sum = Two<T>;

    RowSpreading<T> of;
    Out dbeta, dgamma;

    MANTISSA_PORTABLE Sum operator()(Index column, Share share) const {
        Sum sum;
        for (const Index row : share) {
            const T gradient = of.dy.template get<T>(row * of.width + column);
            sum += {gradient, gradient * of.standard(row, column)};
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index column, const Sum& sum) const {
        if (dbeta.exists()) dbeta.set(column, sum.first);
        if (dgamma.exists()) dgamma.set(column, sum.second);
    }
};

}  // namespace mantissa::gpu
