#pragma once

#include "engine/backends/cpu/parallel.h"

namespace mantissa::cpu {

inline int64_t ceilDiv(int64_t length, int64_t blockSize) {
    return (length + blockSize - 1) / blockSize;
}

/// The smallest multiple of `unit` that covers `length` in as few blocks as `maxSize` would, so that the blocks are
/// about equal.
inline int64_t balancedBlockSize(int64_t length, int64_t maxSize, int64_t unit) {
    return ceilDiv(ceilDiv(length, ceilDiv(length, std::max(unit, maxSize / unit * unit))), unit) * unit;
}

template <class Visit>
void forEachBlock(Range whole, int64_t blockSize, const Visit& visit) {
    for (int64_t done = 0; done < whole.count; done += blockSize)
        visit(Range{whole.first + done, std::min(blockSize, whole.count - done)});
}

/// Splits a length into `parts` ranges, and returns range number `part`. Each part but the last is a multiple of
/// `unit`.
inline Range partOf(int64_t length, int64_t unit, int64_t part, int64_t parts) {
    const auto startOf = [&](int64_t index) { return std::min(length, ceilDiv(length, unit) * index / parts * unit); };
    return {startOf(part), startOf(part + 1) - startOf(part)};
}

}  // namespace mantissa::cpu
