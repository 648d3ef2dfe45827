#include "engine/plan/memory_layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/ops/backend.h"
#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

/// A best-fit allocator of arena offsets. It grows the arena if no freed gap is large enough.
class Allocator {
public:
    size_t allocate(size_t bytes) {
        bytes = (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
        size_t start = end_;
        if (const auto fit = gapsBySize_.lower_bound({bytes, 0}); fit != gapsBySize_.end()) {
            start = fit->second;
            const size_t spare = removeGap(start) - bytes;
            if (spare > 0) addGap(start + bytes, spare);
        }
        end_ = std::max(end_, start + bytes);
        peak_ = std::max(peak_, end_);
        allocated_[start] = bytes;
        return start;
    }

    void release(size_t start) {
        const auto held = allocated_.extract(start);
        if (held.empty()) return;  // An operation may name one tensor twice.
        size_t end = start + held.mapped();
        if (gaps_.contains(end)) end += removeGap(end);
        if (auto before = gaps_.lower_bound(start); before != gaps_.begin()) {
            --before;
            if (before->first + before->second == start) start -= removeGap(before->first);
        }
        if (end == end_) {
            end_ = start;
        } else {
            addGap(start, end - start);
        }
    }

    size_t peak() const { return peak_; }

private:
    void addGap(size_t start, size_t bytes) {
        gaps_[start] = bytes;
        gapsBySize_.emplace(bytes, start);
    }

    size_t removeGap(size_t start) {
        const size_t bytes = gaps_.extract(start).mapped();
        gapsBySize_.erase({bytes, start});
        return bytes;
    }

    std::map<size_t, size_t> allocated_, gaps_;  // Each maps an offset to a size.
    std::set<std::pair<size_t, size_t>> gapsBySize_;
    size_t end_ = 0;
    size_t peak_ = 0;
};

/// Returns an input and an output that may share memory, since every back end writes an element only after its last
/// read of the same one. Running in place halves the operation's cache traffic.
std::pair<TensorId, TensorId> inPlacePair(const Operation& operation, const std::vector<TensorType>& stored) {
    if (const auto* op = std::get_if<MapGrad>(&operation)) return {op->dy, op->dx};
    if (const auto* op = std::get_if<BatchNormGrad>(&operation)) return {op->dy, op->dx};
    if (const auto* op = std::get_if<Softmax>(&operation)) return {op->x, op->y};
    if (const auto* op = std::get_if<SoftmaxGrad>(&operation)) return {op->dy, op->dx};
    const auto* const sum = std::get_if<Combine>(&operation);
    const auto isLikeResult = [&](TensorId id) { return stored[id].shape == stored[sum->y].shape; };
    if (sum != nullptr && sum->kind == Combine::Kind::Sum && sum->terms.size() == 2 && sum->weights.empty() &&
        std::ranges::all_of(sum->terms, isLikeResult))
        return {sum->terms.front(), sum->y};
    return {kNoTensor, kNoTensor};
}

}  // namespace

MemoryLayout planMemory(const Program& program, const std::vector<TensorType>& stored, std::span<const TensorId> kept,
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
    std::vector<bool> placed(stored.size());
    for (const TensorId id : external) {
        placed[id] = true;
        lastUse[id] = end;
    }
    const auto place = [&](TensorId id) {
        if (!placed[id]) layout.offsets[id] = allocator.allocate(stored[id].bytes());
        placed[id] = true;
    };
    for (const TensorId id : kept) {
        place(program.owner(id));
        lastUse[program.owner(id)] = end;
    }
    for (size_t i = 0; i < end; ++i) {
        if (const auto [read, written] = inPlacePair(program.instructions[i].operation, stored); written != kNoTensor) {
            const TensorId from = program.owner(read), to = program.owner(written);
            if (lastUse[from] == i && placed[from] && !placed[to] && stored[from].bytes() == stored[to].bytes() &&
                std::erase(touched[i], from) > 0) {
                layout.offsets[to] = layout.offsets[from];
                placed[to] = true;
            }
        }
        std::ranges::for_each(touched[i], place);
        for (const TensorId id : touched[i]) {
            if (lastUse[id] == i) allocator.release(layout.offsets[id]);
        }
    }
    for (TensorId id = 0; id < stored.size(); ++id) layout.offsets[id] = layout.offsets[program.owner(id)];
    layout.bytes = allocator.peak();
    return layout;
}

}  // namespace mantissa
