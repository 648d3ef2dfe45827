#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {

struct Fetch {
    const std::byte* next;
    int64_t stride;
};

/// Memory that will be wanted after a product, dealt out to its tiles to bring into the cache while they compute.
class Prefetcher {
public:
    /// Rows of `bytes`. Past a few such regions, it does nothing.
    void add(const std::byte* start, int64_t bytes, int64_t rows, int64_t stride) {
        if (count_ == regions_.size() || rows <= 0 || bytes <= 0) return;
        regions_[count_++] = bytes == stride ? Region{start, bytes * rows, 1, 0} : Region{start, bytes, rows, stride};
    }

    bool isDone() const { return current_ == count_; }

    /// A walk of so many steps: along a row, or down short rows where there are enough of them.
    Fetch next(int64_t steps) {
        const Region& region = regions_[current_];
        Fetch fetch{region.start + row_ * region.stride + byte_, kLineBytes};
        if (region.rows >= steps && region.bytes < steps * kLineBytes) {
            fetch = {region.start + std::min(row_, region.rows - steps) * region.stride + byte_, region.stride};
            byte_ += kLineBytes;
            if (byte_ >= region.bytes) moveDown(steps);
        } else if (region.bytes - byte_ > steps * kLineBytes) {
            byte_ += steps * kLineBytes;
        } else {
            fetch.stride = (region.bytes - byte_) / std::max<int64_t>(steps, 1);
            moveDown(1);
        }
        return fetch;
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
