#pragma once

#include <array>

#include "engine/ops/array.h"

namespace mantissa {

/// One image as float32 values, [height, width, channels].
struct FloatImage {
    int64_t height = 0, width = 0, channels = 0;
    std::vector<float> values{};

    /// Returns the image in the array's last three axes.
    static FloatImage of(Array array);

    bool operator==(const FloatImage&) const = default;
};

/// Returns the values to show as black and as white: [0, 1], [-1, 1] or [0, 255] if the data looks like one of those,
/// else the data's own range.
std::array<double, 2> displayRangeFor(double lowest, double highest);

}  // namespace mantissa
