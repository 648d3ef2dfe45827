#pragma once

// Decodes one image file with Qt. Each function throws an InputError that says why the file is unusable, and leaves
// naming it to the caller.

#include "engine/io/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

inline constexpr int64_t kMaxPixels = int64_t{1} << 26;
/// The longest side that an image keeps when the model's input size is dynamic.
inline constexpr int64_t kMaxDynamicImageSide = 1024;

/// An image's size in pixels, after its EXIF rotation.
struct ImageHeader {
    int64_t height;
    int64_t width;

    /// Returns the size scaled down in proportion, if need be, so that neither side exceeds `longestSide`.
    ImageHeader shrunkToFit(int64_t longestSide) const;
};

/// Returns `declared`, which is [height, width, channels], with its dynamic sizes resolved. Height and width come from
/// `own`, shrunk to fit kMaxDynamicImageSide, and dynamic channels become 3.
Shape resolveImageShape(Shape declared, const ImageHeader& own);

/// Reads the image's size without decoding its pixels.
ImageHeader readImageHeader(const Path& path);

/// Decodes an image, applies its EXIF rotation and resizes it to `shape`, which is [height, width, 1 or 3 or 4],
/// ignoring the aspect ratio. Four channels keep alpha; otherwise the image is composited over white. Values run from 0
/// to 255, as uint8, or as float32 if the file has 16 bits per channel.
Array readImage(const Path& path, const Shape& shape);

}  // namespace mantissa
