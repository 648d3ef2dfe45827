#pragma once

#include "engine/diagnostics/preview/float_image.h"

namespace mantissa {

/// Draws a test image with values from 0 to 255: colour bars, a ramp, stripes one pixel wide, rings, and a letter that
/// shows its orientation.
FloatImage testChart(int64_t height, int64_t width, int64_t channels);

}  // namespace mantissa
