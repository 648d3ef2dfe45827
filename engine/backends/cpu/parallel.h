#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

namespace mantissa::cpu {

/// Elements that are worked on together: a few such blocks fit the first-level cache.
inline constexpr int64_t kBlock = 1024;

/// Elements below which waking another thread costs more than it saves.
inline constexpr int64_t kElementsPerThread = 16384;

/// The most parts that work is split into.
inline int64_t maxParts() {
    return omp_get_max_threads();
}

/// Calls body(part, item) for `count` items of `elementsEach`. The split depends on these and the thread count alone,
/// so sums by part give the same bits in every run.
template <class Body>
void parallelFor(int64_t count, int64_t elementsEach, const Body& body) {
    const int64_t parts = std::min({maxParts(), count, count * elementsEach / kElementsPerThread});
    if (parts <= 1) {
        for (int64_t item = 0; item < count; ++item) body(0, item);
        return;
    }
#pragma omp parallel for schedule(static, 1)
    for (int64_t part = 0; part < parts; ++part) {
        for (int64_t item = count * part / parts; item < count * (part + 1) / parts; ++item) body(part, item);
    }
}

/// For what a part writes often: threads that wrote to one line of the cache would fight over it.
template <class T>
struct alignas(64) OwnLine {
    T value{};
};

/// A stretch of a tensor's elements.
struct Range {
    int64_t first;
    int64_t count;
};

/// Calls body(part, range) for `size` items of `elementsEach`, in ranges of `length`.
template <class Body>
void parallelRanges(int64_t size, int64_t length, int64_t elementsEach, const Body& body) {
    parallelFor((size + length - 1) / length, length * elementsEach, [&](int64_t part, int64_t item) {
        body(part, Range{item * length, std::min(length, size - item * length)});
    });
}

template <class Body>
void parallelRanges(int64_t size, int64_t length, const Body& body) {
    parallelRanges(size, length, 1, body);
}

/// Calls body(image, rows) for bands of rows. An image is split only if there are too few to go round.
template <class Body>
void forEachBand(int64_t images, int64_t rows, int64_t rowLength, const Body& body) {
    const int64_t bands = std::min(rows, images % maxParts() == 0 || images > 4 * maxParts() ? 1 : maxParts());
    parallelFor(images * bands, rows * rowLength / bands, [&](int64_t, int64_t item) {
        const int64_t first = item % bands * rows / bands;
        body(item / bands, Range{first, (item % bands + 1) * rows / bands - first});
    });
}

}  // namespace mantissa::cpu
