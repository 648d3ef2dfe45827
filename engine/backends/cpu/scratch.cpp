#include "engine/backends/cpu/scratch.h"

#include <array>
#include <memory>

#include "engine/ops/backend.h"

namespace mantissa::cpu {

float* scratch(size_t slot, int64_t count) {
    struct Area {
        std::unique_ptr<Buffer> buffer;
        float* start = nullptr;
        int64_t count = -1;
    };
    // Staggers the slots. If all were page-aligned, the same element of each would map to the same cache set.
    constexpr int64_t kStagger = 80;
    thread_local std::array<Area, kAmxSlot + 1> areas;
    Area& area = areas[slot];
    if (area.count < count) {
        const int64_t offset = static_cast<int64_t>(slot) * kStagger, capacity = std::max(count, area.count * 3 / 2);
        area = {};
        area.buffer = allocateOnHost((offset + capacity) * sizeof(float));
        area.start = reinterpret_cast<float*>(area.buffer->address()) + offset;
        area.count = capacity;
    }
    return area.start;
}

}  // namespace mantissa::cpu
