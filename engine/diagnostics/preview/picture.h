#pragma once

#include <array>

#include "engine/ops/array.h"

namespace mantissa {

struct Picture {
    int64_t height = 0, width = 0, channels = 0;
    std::vector<float> values{};

    /// From the last three axes.
    static Picture of(Array array);

    bool operator==(const Picture&) const = default;
};

/// The values that are shown as black and as white: those of bytes or of fractions, if they hold both ends.
std::array<double, 2> usualScaleFor(double lowest, double highest);

/// Colour bars, a ramp, stripes one pixel wide, rings, and a letter that shows which way up it is. From 0 to 255.
Picture testChart(int64_t height, int64_t width, int64_t channels);

}  // namespace mantissa
