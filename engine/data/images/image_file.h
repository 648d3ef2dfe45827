#pragma once

// Each function throws an InputError that says why the file is no use, and leaves naming it to the caller.

#include "engine/io/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

inline constexpr int64_t kMaxPixels = int64_t{1} << 26;
inline constexpr int64_t kLongestOpenSide = 1024;

struct ImageHeader {
    int64_t height;  // Upright.
    int64_t width;

    /// Shrunk in proportion, if need be, so that neither side is longer.
    ImageHeader within(int64_t longestSide) const;
};

/// `declared`, which is [height, width, channels], with each open size taken from `own`. Those are held to
/// kLongestOpenSide, and open channels are three.
Shape settledImageShape(Shape declared, const ImageHeader& own);

/// Decodes nothing.
ImageHeader readImageHeader(const Path& path);

/// Upright, over white, and stretched to `shape`, which is [height, width, 1 or 3 or 4]. With four channels, alpha is
/// kept. Values run from 0 to 255: bytes, or floats where the file has 16 bits to a channel.
Array readImage(const Path& path, const Shape& shape);

}  // namespace mantissa
