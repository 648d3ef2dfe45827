#pragma once

// The operations behind resizing, padding and random augmentation. Their formulas are in math/.

#include <array>

#include "engine/numerics/random.h"
#include "engine/ops/step_scalars.h"

namespace mantissa {

/// Fills y [rows, count] with random numbers. They are float32 under every policy, so every variant sees the same.
struct Draw {
    enum class Kind {
        Uniform,     // In [first, second).
        UniformInt,  // An integer in [first, second].
        Normal,      // With mean `first` and standard deviation `second`.
    };
    struct Parameters {
        float first = 0, second = 0;
    };

    Kind kind;
    Parameters even, odd;  // The parameters of a row's even and odd elements.
    bool sameForAllRows = false;
    RandomKey key{};
    TensorId scalars = kNoTensor, y = kNoTensor;

    MANTISSA_PORTABLE RandomKey rowKey(const StepScalars& now, int64_t row) const {
        return key.with(static_cast<int64_t>(now.step))
            .with(sameForAllRows ? 0 : static_cast<int64_t>(now.firstRow) + row);
    }
};

/// Zero-pads or crops the images x [N, H, W, C]. The top left pixel of y is at (top, left) in x, so negative values
/// pad. The gradient is another Pad, with both values negated.
struct Pad {
    int64_t top, left;
    TensorId x, y;
};

enum class Filter { Nearest, Bilinear, Bicubic, Lanczos3, Lanczos5 };

struct ResampleOptions {
    Filter filter;
    /// Whether the filter is widened when downsampling.
    bool antialias = false;
    Format coordinates = kFloat32;
};

/// Resizes the middle axis of x [outer, length, inner] to the length of y's. It uses half-pixel centres, like PyTorch's
/// align_corners=False.
struct Resample {
    ResampleOptions options;
    TensorId x, y;
    /// If set, this is the backward pass: x is the gradient of the output, and y receives that of the input.
    bool backward = false;
};

enum class FillMode { Reflect, Wrap, Nearest, Constant };

struct WarpOptions {
    /// The transformation, which decides what an image's amounts mean. A single amount applies to both axes.
    enum class Kind {
        Flip,    // 1 for an axis that is reversed.
        Crop,    // The top left corner of the output.
        Shift,   // In pixels, down and to the right.
        Zoom,    // Input pixels per output pixel, minus 1.
        Rotate,  // In full turns, anticlockwise.
    };

    Kind kind;
    bool bilinear = false;  // Otherwise the nearest pixel is taken.
    FillMode fill = FillMode::Nearest;
    double fillValue = 0;
    Format coordinates = kFloat32;
};

/// Applies an affine transformation to each image of x, given by its row of amounts [N, 1 or 2]. Pixel centres are at
/// integer coordinates.
struct Warp {
    WarpOptions options;
    TensorId amounts, x, y;
    /// If set, this is the backward pass: x is the gradient of the output, and y receives that of the input.
    bool backward = false;
};

}  // namespace mantissa
