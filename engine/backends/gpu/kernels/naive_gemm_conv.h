#pragma once

#include "engine/backends/gpu/kernels/activations.h"
#include "engine/backends/gpu/kernels/sliding_window.h"

namespace mantissa::gpu {

inline constexpr Index kNaiveTermsPerThread = 32;

/// One pass of a direct convolution: the fallback for calls that cuDNN does not take. One output per element of y.
template <class T>
struct NaiveConvKernel {
    using Sum = T;

    Conv::Pass pass;
    WindowGeometry window;
    Index channels, filters, groupChannels, groupFilters;
    In image, kernel, features, bias;
    ElementFunction activation;
    Out y;

    MANTISSA_PORTABLE T operator()(Index output, IndexRange indices) const {
        T sum = 0;
        for (const Index k : indices) {
            sum += pass == Conv::Pass::Forward         ? forwardTerm(output, k)
                   : pass == Conv::Pass::ImageGradient ? imageGradTerm(output, k)
                                                       : kernelGradTerm(output, k);
        }
        return sum;
    }
    MANTISSA_PORTABLE void finish(Index output, T sum) const {
        setActivated(y, activation, {output, 1}, Pack<T>{sum + bias.getOr<T>(output % filters, 0)});
    }

    /// Multiplies `other` by the element of the image that lies under a tap of the window at `feature`.
    MANTISSA_PORTABLE T timesImage(T other, const NhwcIndex& feature, Index tap, Index groupChannel) const {
        const int32_t row = window.rows.inputAt(feature.row, tap / window.columns.size),
                      column = window.columns.inputAt(feature.column, tap % window.columns.size);
        if (!window.rows.contains(row) || !window.columns.contains(column)) return 0;
        return other * image.get<T>(window.inputPixel(feature.image, row, column) * channels +
                                    feature.channel / groupFilters * groupChannels + groupChannel);
    }

    MANTISSA_PORTABLE T forwardTerm(Index output, Index k) const {
        const NhwcIndex at = window.outputIndex(output, filters);
        return timesImage(kernel.get<T>(k * filters + at.channel), at, k / groupChannels, k % groupChannels);
    }

    MANTISSA_PORTABLE T kernelGradTerm(Index output, Index pixel) const {
        const Index f = pixel * filters + output % filters;
        return timesImage(features.get<T>(f), window.outputIndex(f, filters), output / filters / groupChannels,
                          output / filters % groupChannels);
    }

    MANTISSA_PORTABLE T imageGradTerm(Index output, Index k) const {
        const NhwcIndex at = window.inputIndex(output, channels);
        const Index tap = k / groupFilters, filter = at.channel / groupChannels * groupFilters + k % groupFilters;
        const int32_t row = window.rows.outputAt(at.row, tap / window.columns.size),
                      column = window.columns.outputAt(at.column, tap % window.columns.size);
        if (row < 0 || column < 0) return 0;
        return features.get<T>(window.outputPixel(at.image, row, column) * filters + filter) *
               kernel.get<T>((tap * groupChannels + at.channel % groupChannels) * filters + filter);
    }
};

/// A batched GEMM: the fallback for calls that cuBLASLt does not take. One output per element of y.
template <class T>
struct NaiveGemmKernel {
    using Sum = T;

    MatMul op;
    Index rows, columns, depth;
    In a, b, bias;
    Out y;

    MANTISSA_PORTABLE T operator()(Index output, IndexRange indices) const {
        const Index m = output / columns % rows, n = output % columns, batch = output / columns / rows;
        T sum = 0;
        for (const Index k : indices)
            sum += a.get<T>(batch * rows * depth + (op.transposeA ? k * rows + m : m * depth + k)) *
                   b.get<T>(batch * depth * columns + (op.transposeB ? n * depth + k : k * columns + n));
        return sum;
    }
    MANTISSA_PORTABLE void finish(Index output, T sum) const {
        if (op.roundsBeforeBias) sum = y.rounded(sum);
        setActivated(y, op.activation, {output, 1}, Pack<T>{sum + bias.getOr<T>(output % columns, 0)});
    }
};

}  // namespace mantissa::gpu
