#pragma once

#include "engine/backends/gpu/kernels/sliding_window.h"

namespace mantissa::gpu {

inline constexpr Index kNaiveTermsPerThread = 32;

/// A convolution's pass, term by term, for what no library takes. A line is an element of the result.
template <class T>
struct Convolving {
    using Sum = T;

    Conv::Pass pass;
    Sliding window;
    Index channels, filters, groupChannels, groupFilters;
    In image, kernel, features, bias;
    ElementFunction then;
    Out y;

    MANTISSA_PORTABLE T operator()(Index line, Share share) const {
        T sum = 0;
        for (const Index k : share) {
            sum += pass == Conv::Pass::Forward         ? towardsFeature(line, k)
                   : pass == Conv::Pass::ImageGradient ? towardsImage(line, k)
                                                       : towardsKernel(line, k);
        }
        return sum;
    }
    MANTISSA_PORTABLE void finish(Index line, T sum) const {
        y.setThrough(then, line, sum + bias.getOr<T>(line % filters, 0));
    }

    /// Multiplies `other` by the element of the image that lies under a tap of the window at `feature`.
    MANTISSA_PORTABLE T timesImage(T other, const Spot& feature, Index tap, Index groupChannel) const {
        const int32_t row = window.rows.inputAt(feature.row, tap / window.columns.size),
                      column = window.columns.inputAt(feature.column, tap % window.columns.size);
        if (!window.rows.holds(row) || !window.columns.holds(column)) return 0;
        return other * image.get<T>(window.inputPixel(feature.image, row, column) * channels +
                                    feature.channel / groupFilters * groupChannels + groupChannel);
    }

    MANTISSA_PORTABLE T towardsFeature(Index line, Index k) const {
        const Spot at = window.outputSpot(line, filters);
        return timesImage(kernel.get<T>(k * filters + at.channel), at, k / groupChannels, k % groupChannels);
    }

    MANTISSA_PORTABLE T towardsKernel(Index line, Index pixel) const {
        const Index f = pixel * filters + line % filters;
        return timesImage(features.get<T>(f), window.outputSpot(f, filters), line / filters / groupChannels,
                          line / filters % groupChannels);
    }

    MANTISSA_PORTABLE T towardsImage(Index line, Index k) const {
        const Spot at = window.inputSpot(line, channels);
        const Index tap = k / groupFilters, filter = at.channel / groupChannels * groupFilters + k % groupFilters;
        const int32_t row = window.rows.outputAt(at.row, tap / window.columns.size),
                      column = window.columns.outputAt(at.column, tap % window.columns.size);
        if (row < 0 || column < 0) return 0;
        return features.get<T>(window.outputPixel(at.image, row, column) * filters + filter) *
               kernel.get<T>((tap * groupChannels + at.channel % groupChannels) * filters + filter);
    }
};

/// The same for a product of matrices.
template <class T>
struct Multiplying {
    using Sum = T;

    MatMul op;
    Index rows, columns, depth;
    In a, b, bias;
    Out y;

    MANTISSA_PORTABLE T operator()(Index line, Share share) const {
        const Index m = line / columns % rows, n = line % columns, matrix = line / columns / rows;
        T sum = 0;
        for (const Index k : share)
            sum += a.get<T>(matrix * rows * depth + (op.transposeA ? k * rows + m : m * depth + k)) *
                   b.get<T>(matrix * depth * columns + (op.transposeB ? n * depth + k : k * columns + n));
        return sum;
    }
    MANTISSA_PORTABLE void finish(Index line, T sum) const {
        y.setThrough(op.then, line, sum + bias.getOr<T>(line % columns, 0));
    }
};

}  // namespace mantissa::gpu
