#pragma once

// Operations that move pixels about, and the random draws that steer them. Their arithmetic is in math/.

#include <array>

#include "engine/numerics/random.h"
#include "engine/ops/step_scalars.h"

namespace mantissa {

/// Fills y [rows, count] with random numbers. They are float32 under every policy, so every variant sees the same.
struct Draw {
    enum class Kind {
        Uniform,  // From `first` up to `second`.
        Whole,    // From `first` to `second`, both included.
        Normal,   // Of mean `first` and deviation `second`.
    };
    struct Parameters {
        float first = 0, second = 0;
    };

    Kind kind;
    Parameters even, odd;  // For those elements of a row.
    bool rowsAlike = false;
    RandomKey key{};
    TensorId scalars = kNoTensor, y = kNoTensor;

    MANTISSA_PORTABLE RandomKey rowKey(const StepScalars& now, int64_t row) const {
        return key.with(static_cast<int64_t>(now.step)).with(rowsAlike ? 0 : static_cast<int64_t>(now.firstRow) + row);
    }
};

/// y is the window of the images x whose corner is at (top, left). It is zero where that lies outside them. With the
/// corner negated, it is its own gradient.
struct Pad {
    int64_t top, left;
    TensorId x, y;
};

enum class Filter { Nearest, Bilinear, Bicubic, Lanczos3, Lanczos5 };

struct Resampling {
    Filter filter;
    /// Whether the filter widens as the picture shrinks.
    bool antialias = false;
    Format coordinates = kFloat32;
};

/// Gives the middle axis of x [outer, length, inner] the length of y's. Pixels have their centres at the halves.
struct Resample {
    Resampling how;
    TensorId x, y;
    /// Then x is the gradient of the result, and y that of the source.
    bool backward = false;
};

enum class FillMode { Reflect, Wrap, Nearest, Constant };

struct Warping {
    /// What an image's amounts are. One amount stands for both axes.
    enum class Kind {
        Flip,   // 1 for an axis that is reversed.
        Crop,   // The corner of the result.
        Shift,  // In pixels, down and to the right.
        Zoom,   // Source pixels for each of the result's, less 1.
        Turn,   // In full turns, anticlockwise.
    };

    Kind kind;
    bool blends = false;  // Bilinear, not nearest.
    FillMode fill = FillMode::Nearest;
    double fillValue = 0;
    Format coordinates = kFloat32;
};

/// Moves each image of x by its own row of amounts [N, 1 or 2]. Pixels have their centres at the whole numbers.
struct Warp {
    Warping how;
    TensorId amounts, x, y;
    /// Then x is the gradient of the result, and y that of the source.
    bool backward = false;
};

}  // namespace mantissa
