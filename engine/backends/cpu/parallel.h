#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

namespace mantissa::cpu {

/// The number of elements that a kernel processes at a time. A few such blocks fit the L1 cache.
inline constexpr int64_t kBlock = 1024;

/// The grain size: with fewer elements than this, waking another thread costs more than it saves.
inline constexpr int64_t kElementsPerThread = 16384;

inline int64_t threadCount() {
    return omp_get_max_threads();
}

/// The upper limit on the parts that a loop is split into. Each thread gets several, so that idle threads can steal
/// from a slow one.
inline int64_t maxParts() {
    constexpr int64_t kMaxPartsPerThread = 8, kTargetParts = 64;
    const int64_t threads = threadCount();
    return threads == 1 ? 1 : threads * std::clamp<int64_t>(kTargetParts / threads, 1, kMaxPartsPerThread);
}

/// Calls run(work, part) once for each part, with work stealing. A thread starts on the same range of parts in every
/// call, which keeps its data in its cache, and then steals from the ends of the other threads' ranges.
void runParts(int64_t parts, void (*run)(const void* work, int64_t part), const void* work);

/// Calls body(part, item) in parallel for `count` items, each of which costs about `elementsEach` elements of work. The
/// split into parts depends only on those two numbers and the thread count, so a reduction that keeps a partial sum for
/// each part gives the same bits in every run, whichever thread runs a part.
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

/// Pads a value that one part writes often to a cache line of its own, to prevent false sharing.
template <class T>
struct alignas(64) CacheLinePadded {
    T value{};
};

/// Consecutive indices: of elements, rows or columns.
struct Range {
    int64_t first;
    int64_t count;
};

/// Calls body(part, range) in parallel for `size` items, `length` at a time. Each item costs about `elementsEach`
/// elements of work.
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

/// Calls body(image, rows) in parallel for bands of rows. Images are split into bands only if there are too few of them
/// to keep every thread busy.
template <class Body>
void forEachBand(int64_t images, int64_t rows, int64_t rowLength, const Body& body) {
    const int64_t bands = std::min(rows, images % threadCount() == 0 || images > 4 * threadCount() ? 1 : threadCount());
    parallelFor(images * bands, rows * rowLength / bands, [&](int64_t, int64_t item) {
        const int64_t first = item % bands * rows / bands;
        body(item / bands, Range{first, (item % bands + 1) * rows / bands - first});
    });
}

}  // namespace mantissa::cpu
