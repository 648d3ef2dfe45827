#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mantissa {

/// The size of each axis, outermost first. Elements are stored in row-major order.
using Shape = std::vector<int64_t>;

/// The most elements in one tensor or array.
inline constexpr int64_t kMaxElements = int64_t{1} << 31;
inline constexpr size_t kMaxRank = 8;
/// Marks an axis of a declared shape that may have any size, like None in Keras.
inline constexpr int64_t kDynamicSize = -1;

int64_t elementCount(const Shape& shape);

/// The product of the sizes of the axes [first, last).
int64_t elementCount(const Shape& shape, size_t first, size_t last);

/// Throws InputError for a negative size, or a shape past the limits above.
void requireWithinLimits(const Shape& shape);

/// Returns row-major strides, except that axes of size 1 get a stride of 0, which broadcasts them.
Shape broadcastStrides(const Shape& shape);

/// Returns the offset under `strides` of the element at row-major position `index` of `shape`.
inline int64_t stridedOffset(int64_t index, const Shape& shape, const Shape& strides) {
    int64_t offset = 0;
    for (size_t axis = shape.size(); axis-- > 0;) {
        offset += index % shape[axis] * strides[axis];
        index /= shape[axis];
    }
    return offset;
}

Shape withBatch(int64_t rows, const Shape& sample);
Shape withoutBatch(const Shape& shape);

/// Formats a shape as "[28, 28, 1]".
std::string describe(const Shape& shape);
/// Formats a shape whose first axis is the batch as "[batch, 28, 28, 1]". A dynamic size is "any".
std::string describeBatched(const Shape& shape);
/// Like describeBatched(), but without the batch axis or the brackets.
std::string describeSample(const Shape& shape, const char* separator);

}  // namespace mantissa
