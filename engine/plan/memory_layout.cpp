#include "engine/plan/memory_layout.h"

#include <algorithm>
#include <map>

#include "engine/ops/backend.h"

namespace mantissa {
namespace {

/// First fit, over the gaps between the stretches in use.
class Allocator {
public:
    size_t take(size_t bytes) {
        bytes = (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
        size_t offset = 0;
        for (const auto& [start, end] : used_) {
            if (start - offset >= bytes) break;
            offset = end;
        }
        used_[offset] = offset + bytes;
        peak_ = std::max(peak_, offset + bytes);
        return offset;
    }

    void giveBack(size_t offset) { used_.erase(offset); }
    size_t peak() const { return peak_; }

private:
    std::map<size_t, size_t> used_;
    size_t peak_ = 0;
};

}  // namespace

MemoryLayout layOut(const Program& program, const std::vector<TensorType>& stored, std::span<const TensorId> kept,
                    std::span<const TensorId> external) {
    const size_t end = program.instructions.size();
    std::vector<std::vector<TensorId>> touched(end);
    std::vector<size_t> lastUse(stored.size());
    for (size_t i = 0; i < end; ++i) {
        touched[i] = readsOf(program.instructions[i].operation);
        std::ranges::copy(writesOf(program.instructions[i].operation), std::back_inserter(touched[i]));
        for (TensorId& id : touched[i]) lastUse[id = program.owner(id)] = i;
    }

    MemoryLayout layout{std::vector(stored.size(), kNotInArena)};
    Allocator allocator;
    std::vector<bool> settled(stored.size());
    for (const TensorId id : external) {
        settled[id] = true;
        lastUse[id] = end;
    }
    const auto place = [&](TensorId id) {
        if (!settled[id]) layout.offsets[id] = allocator.take(stored[id].bytes());
        settled[id] = true;
    };
    for (const TensorId id : kept) {
        place(program.owner(id));
        lastUse[program.owner(id)] = end;
    }
    for (size_t i = 0; i < end; ++i) {
        std::ranges::for_each(touched[i], place);
        for (const TensorId id : touched[i]) {
            if (lastUse[id] == i) allocator.giveBack(layout.offsets[id]);
        }
    }
    for (TensorId id = 0; id < stored.size(); ++id) layout.offsets[id] = layout.offsets[program.owner(id)];
    layout.bytes = allocator.peak();
    return layout;
}

}  // namespace mantissa
