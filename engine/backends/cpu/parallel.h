#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

namespace mantissa::cpu {

/// Elements that are worked on together: a few such blocks fit the first-level cache.
inline constexpr int64_t kBlock = 1024;

/// Elements below which waking another thread costs more than it saves.
inline constexpr int64_t kElementsPerThread = 16384;

inline int64_t threadCount() {
    return omp_get_max_threads();
}

/// The most parts that work is split into. A thread has several, so that others can help one that is held up.
inline int64_t maxParts() {
    constexpr int64_t kMostEach = 8, kEnough = 64;
    const int64_t threads = threadCount();
    return threads == 1 ? 1 : threads * std::clamp<int64_t>(kEnough / threads, 1, kMostEach);
}

/// Calls run(part) once for each. A thread begins with the same stretch of parts in every call, which keeps its data in
/// its cache, and then takes what is left from the ends of the others'.
void runParts(int64_t parts, void (*run)(const void* work, int64_t part), const void* work);

/// Calls body(part, item) for `count` items of `elementsEach`. The split depends on these and the thread count alone,
/// so sums by part give the same bits in every run, whichever thread takes a part.
template <class Body>
void parallelFor(int64_t count, int64_t elementsEach, const Body& body) {
    int64_t parts = std::max<int64_t>(1, std::min(count, count * elementsEach / kElementsPerThread));
    if (parts > 1) parts = std::min(parts, maxParts());
    if (parts > 1 && parts < count && parts > threadCount()) parts -= parts % threadCount();
    const auto work = [&](int64_t part) {
        for (int64_t item = count * part / parts, end = count * (part + 1) / parts; item < end; ++item)
            body(part, item);
    };
    runParts(parts, [](const void* erased, int64_t part) { (*static_cast<decltype(&work)>(erased))(part); }, &work);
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
    const int64_t bands = std::min(rows, images % threadCount() == 0 || images > 4 * threadCount() ? 1 : threadCount());
    parallelFor(images * bands, rows * rowLength / bands, [&](int64_t, int64_t item) {
        const int64_t first = item % bands * rows / bands;
        body(item / bands, Range{first, (item % bands + 1) * rows / bands - first});
    });
}

}  // namespace mantissa::cpu
