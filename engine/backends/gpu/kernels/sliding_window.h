#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Index arithmetic for a WindowAxis over an image of known size. A tap is a position within the window.
struct WindowAxisGeometry {
    int32_t size, stride, dilation, pad, inputs, outputs;

    static WindowAxisGeometry of(const WindowAxis& axis, int64_t inputs) {
        const auto narrow = [](int64_t value) { return static_cast<int32_t>(value); };
        return {narrow(axis.size),      narrow(axis.stride), narrow(axis.dilation),
                narrow(axis.padBefore), narrow(inputs),      narrow(axis.outputSize(inputs))};
    }

    MANTISSA_PORTABLE int32_t inputAt(int32_t output, int32_t tap) const {
        return output * stride + tap * dilation - pad;
    }
    MANTISSA_PORTABLE bool contains(int32_t input) const { return input >= 0 && input < inputs; }

    /// The taps of one window that lie over the image are [firstTap, endTap).
    MANTISSA_PORTABLE int32_t firstTap(int32_t output) const { return stepsToCover(pad - output * stride, dilation); }
    MANTISSA_PORTABLE int32_t endTap(int32_t output) const {
        return std::min(size, stepsToCover(inputs + pad - output * stride, dilation));
    }

    /// The windows that span one input position are [firstOutput, endOutput).
    MANTISSA_PORTABLE int32_t firstOutput(int32_t input) const {
        return stepsToCover(input + pad - (size - 1) * dilation, stride);
    }
    MANTISSA_PORTABLE int32_t endOutput(int32_t input) const { return std::min(outputs, (input + pad) / stride + 1); }

    /// The output position whose window has this tap over this input position, or -1.
    MANTISSA_PORTABLE int32_t outputAt(int32_t input, int32_t tap) const {
        const int32_t start = input + pad - tap * dilation;
        return start >= 0 && start % stride == 0 && start / stride < outputs ? start / stride : -1;
    }

    MANTISSA_PORTABLE static int32_t stepsToCover(int32_t distance, int32_t step) {
        return distance <= 0 ? 0 : (distance + step - 1) / step;
    }
};

/// The coordinates of an element in a tensor [N, height, width, channels].
struct NhwcIndex {
    Index image;
    int32_t row, column;
    Index channel;

    MANTISSA_PORTABLE static NhwcIndex of(Index i, int32_t height, int32_t width, Index channels) {
        const Index pixel = i / channels, imageRow = pixel / width;
        return {imageRow / height, static_cast<int32_t>(imageRow % height), static_cast<int32_t>(pixel % width),
                i % channels};
    }
};

/// Index arithmetic for a 2D convolution or pooling window.
struct WindowGeometry {
    WindowAxisGeometry rows, columns;

    MANTISSA_PORTABLE NhwcIndex inputIndex(Index i, Index channels) const {
        return NhwcIndex::of(i, rows.inputs, columns.inputs, channels);
    }
    MANTISSA_PORTABLE NhwcIndex outputIndex(Index i, Index channels) const {
        return NhwcIndex::of(i, rows.outputs, columns.outputs, channels);
    }
    MANTISSA_PORTABLE Index inputPixel(Index image, int32_t row, int32_t column) const {
        return (image * rows.inputs + row) * columns.inputs + column;
    }
    MANTISSA_PORTABLE Index outputPixel(Index image, int32_t row, int32_t column) const {
        return (image * rows.outputs + row) * columns.outputs + column;
    }
    MANTISSA_PORTABLE int32_t tapsOver(int32_t row, int32_t column) const {
        return (rows.endTap(row) - rows.firstTap(row)) * (columns.endTap(column) - columns.firstTap(column));
    }
};

}  // namespace mantissa::gpu
