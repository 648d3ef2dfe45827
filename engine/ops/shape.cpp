#include "engine/ops/shape.h"

#include <algorithm>

#include "engine/support/error.h"

namespace mantissa {

int64_t elementCount(const Shape& shape) {
    return elementCount(shape, 0, shape.size());
}

int64_t elementCount(const Shape& shape, size_t first, size_t last) {
    int64_t count = 1;
    for (size_t axis = first; axis < last; ++axis) count *= shape[axis];
    return count;
}

void requireWithinLimits(const Shape& shape) {
    if (shape.size() > kMaxRank) refuse("a shape has {} axes; the limit is {}.", shape.size(), kMaxRank);
    int64_t count = 1;
    for (const int64_t size : shape) {
        if (size < 0) refuse("the shape {} has a negative size.", describe(shape));
        if (size > kMaxElements / count) {
            refuse("the shape {} is past the limit of {} elements.", describe(shape), kMaxElements);
        }
        count *= std::max<int64_t>(size, 1);
    }
}

Shape broadcastStrides(const Shape& shape) {
    Shape strides(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        strides[axis] = shape[axis] == 1 ? 0 : elementCount(shape, axis + 1, shape.size());
    }
    return strides;
}

Shape withBatch(int64_t rows, const Shape& sample) {
    Shape shape(sample.size() + 1, rows);
    std::ranges::copy(sample, shape.begin() + 1);
    return shape;
}

Shape withoutBatch(const Shape& shape) {
    return shape.empty() ? shape : Shape(shape.begin() + 1, shape.end());
}

std::string describe(const Shape& shape) {
    return fmt::format("[{}]", joined(shape));
}

std::string describeBatched(const Shape& shape) {
    return fmt::format("[batch{}{}]", shape.size() > 1 ? ", " : "", describeSample(shape, ", "));
}

std::string describeSample(const Shape& shape, const char* separator) {
    std::vector<std::string> sizes;
    for (const int64_t size : withoutBatch(shape)) sizes.push_back(size == kDynamicSize ? "any" : std::to_string(size));
    return joined(sizes, separator);
}

}  // namespace mantissa
