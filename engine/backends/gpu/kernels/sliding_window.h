#pragma once

#include "engine/backends/gpu/kernels/forms.h"

namespace mantissa::gpu {

/// A WindowAxis over an image of known size.
struct Slide {
    int32_t size, stride, dilation, pad, inputs, outputs;

    static Slide of(const WindowAxis& axis, int64_t inputs) {
        const auto narrow = [](int64_t value) { return static_cast<int32_t>(value); };
        return {narrow(axis.size),      narrow(axis.stride), narrow(axis.dilation),
                narrow(axis.padBefore), narrow(inputs),      narrow(axis.outputSize(inputs))};
    }

    MANTISSA_PORTABLE int32_t inputAt(int32_t output, int32_t tap) const {
        return output * stride + tap * dilation - pad;
    }
    MANTISSA_PORTABLE bool holds(int32_t input) const { return input >= 0 && input < inputs; }

    /// The taps of one window that lie over the image are [firstTap, endTap).
    MANTISSA_PORTABLE int32_t firstTap(int32_t output) const { return stepsToCover(pad - output * stride, dilation); }
    MANTISSA_PORTABLE int32_t endTap(int32_t output) const {
        return std::min(size, stepsToCover(inputs + pad - output * stride, dilation));
    }

    /// The windows that reach across one input are [firstOutput, endOutput).
    MANTISSA_PORTABLE int32_t firstOutput(int32_t input) const {
        return stepsToCover(input + pad - (size - 1) * dilation, stride);
    }
    MANTISSA_PORTABLE int32_t endOutput(int32_t input) const { return std::min(outputs, (input + pad) / stride + 1); }

    /// The window that has this tap over this input, or -1.
    MANTISSA_PORTABLE int32_t outputAt(int32_t input, int32_t tap) const {
        const int32_t start = input + pad - tap * dilation;
        return start >= 0 && start % stride == 0 && start / stride < outputs ? start / stride : -1;
    }

    MANTISSA_PORTABLE static int32_t stepsToCover(int32_t distance, int32_t step) {
        return distance <= 0 ? 0 : (distance + step - 1) / step;
    }
};

/// An element of a tensor [N, height, width, channels].
struct Spot {
    Index image;
    int32_t row, column;
    Index channel;

    MANTISSA_PORTABLE static Spot of(Index i, int32_t height, int32_t width, Index channels) {
        const Index pixel = i / channels, line = pixel / width;
        return {line / height, static_cast<int32_t>(line % height), static_cast<int32_t>(pixel % width), i % channels};
    }
};

struct Sliding {
    Slide rows, columns;

    MANTISSA_PORTABLE Spot inputSpot(Index i, Index channels) const {
        return Spot::of(i, rows.inputs, columns.inputs, channels);
    }
    MANTISSA_PORTABLE Spot outputSpot(Index i, Index channels) const {
        return Spot::of(i, rows.outputs, columns.outputs, channels);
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
