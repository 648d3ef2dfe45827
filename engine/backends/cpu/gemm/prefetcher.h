#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {

/// Addresses to prefetch, `stride` bytes apart.
struct PrefetchStream {
    const std::byte* next;
    int64_t stride;
};

/// A queue of memory regions that will be needed after the current GEMM block. Each micro-tile takes a piece, and
/// prefetches it while it computes.
class Prefetcher {
public:
    /// Queues `rows` rows of `bytes` bytes each. Does nothing if the queue is full.
    void add(const std::byte* start, int64_t bytes, int64_t rows, int64_t stride) {
        if (count_ == regions_.size() || rows <= 0 || bytes <= 0) return;
        regions_[count_++] = bytes == stride ? Region{start, bytes * rows, 1, 0} : Region{start, bytes, rows, stride};
    }

    bool isDone() const { return current_ == count_; }

    /// Takes the next `steps` addresses: along a row, or down the rows if they are short and there are enough of them.
    PrefetchStream next(int64_t steps) {
        const Region& region = regions_[current_];
        PrefetchStream stream{region.start + row_ * region.stride + byte_, kCacheLineBytes};
        if (region.rows >= steps && region.bytes < steps * kCacheLineBytes) {
            stream = {region.start + std::min(row_, region.rows - steps) * region.stride + byte_, region.stride};
            byte_ += kCacheLineBytes;
            if (byte_ >= region.bytes) moveDown(steps);
        } else if (region.bytes - byte_ > steps * kCacheLineBytes) {
            byte_ += steps * kCacheLineBytes;
        } else {
            stream.stride = (region.bytes - byte_) / std::max<int64_t>(steps, 1);
            moveDown(1);
        }
        return stream;
    }

private:
    struct Region {
        const std::byte* start;
        int64_t bytes, rows, stride;
    };

    void moveDown(int64_t rows) {
        byte_ = 0;
        row_ += rows;
        if (row_ < regions_[current_].rows) return;
        row_ = 0;
        ++current_;
    }

    std::array<Region, 6> regions_{};
    size_t count_ = 0, current_ = 0;
    int64_t row_ = 0, byte_ = 0;
};

}  // namespace mantissa::cpu
