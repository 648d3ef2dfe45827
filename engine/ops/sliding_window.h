#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/support/host_device.h"

namespace mantissa {

/// The geometry of a convolution or pooling window along one axis of an image. A tap is a position in the window.
struct WindowAxis {
    int64_t size = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t padBefore = 0;
    int64_t padAfter = 0;

    MANTISSA_PORTABLE int64_t extent() const { return (size - 1) * dilation + 1; }

    /// Returns 0 if the window does not fit.
    MANTISSA_PORTABLE int64_t outputSize(int64_t inputSize) const {
        const int64_t room = inputSize + padBefore + padAfter - extent();
        return room < 0 ? 0 : room / stride + 1;
    }

    /// Returns the input position under `tap` of the window for `output`. Padding lies outside [0, input size).
    MANTISSA_PORTABLE int64_t inputAt(int64_t output, int64_t tap) const {
        return output * stride + tap * dilation - padBefore;
    }

    /// Sets Keras's 'same' padding, which gives ceil(input / stride) outputs. An odd pixel of padding goes at the end.
    void padSame(int64_t inputSize) {
        const int64_t outputs = (inputSize + stride - 1) / stride;
        const int64_t total = std::max<int64_t>(0, (outputs - 1) * stride + extent() - inputSize);
        padBefore = total / 2;
        padAfter = total - padBefore;
    }
};

struct Window {
    WindowAxis rows;
    WindowAxis columns;

    /// Calls visit(tap, pixel) for each tap that is not over padding, in an image of height × width. Both are row-major
    /// indices.
    template <class Visit>
    MANTISSA_PORTABLE void forEachTap(int64_t outputRow, int64_t outputColumn, int64_t height, int64_t width,
                                      const Visit& visit) const {
        for (int64_t i = 0; i < rows.size; ++i) {
            const int64_t row = rows.inputAt(outputRow, i);
            if (row < 0 || row >= height) continue;
            for (int64_t j = 0; j < columns.size; ++j) {
                const int64_t column = columns.inputAt(outputColumn, j);
                if (column >= 0 && column < width) visit(i * columns.size + j, row * width + column);
            }
        }
    }
};

}  // namespace mantissa
