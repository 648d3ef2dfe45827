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
    // Whole pages would put the same element of every slot in one set of the cache.
    constexpr int64_t kStagger = 80;
    thread_local std::array<Area, kAmxSlot + 1> areas;
    Area& area = areas[slot];
    if (area.count < count) {
        const int64_t skipped = static_cast<int64_t>(slot) * kStagger, room = std::max(count, area.count * 3 / 2);
        area = {};
        area.buffer = allocateOnHost((skipped + room) * sizeof(float));
        area.start = reinterpret_cast<float*>(area.buffer->address()) + skipped;
        area.count = room;
    }
    return area.start;
}

}  // namespace mantissa::cpu
