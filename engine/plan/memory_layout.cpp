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

/// A piece of the arena, and the first and last instruction that use it. Tensors that run in place share one.
struct Block {
    size_t bytes, first, last;
    size_t offset = 0;
};

/// Allocates the blocks in their order, which is that of their first use. It tends to reuse memory that is still in the
/// cache. Returns the bytes that they take.
size_t placeInOrder(const std::vector<Block*>& blocks) {
    Allocator allocator;
    std::multimap<size_t, size_t> live;  // Offsets, by last use.
    for (Block* block : blocks) {
        while (!live.empty() && live.begin()->first < block->first)
            allocator.release(live.extract(live.begin()).mapped());
        live.emplace(block->last, block->offset = allocator.allocate(block->bytes));
    }
    return allocator.peak();
}

/// Gives each block, the largest first, the lowest offset from `start` on that is free for its lifetime. This leaves
/// fewer gaps, but its time is quadratic. Returns where they end.
size_t placeBySize(std::vector<Block*> blocks, size_t start) {
    std::ranges::stable_sort(blocks, std::greater{}, &Block::bytes);
    std::vector<const Block*> placed;  // By offset.
    size_t end = start;
    for (Block* block : blocks) {
        block->offset = start;
        for (const Block* other : placed) {
            if (other->offset >= block->offset + block->bytes) break;
            if (other->first <= block->last && block->first <= other->last)
                block->offset = std::max(block->offset, other->offset + other->bytes);
        }
        placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), block);
        end = std::max(end, block->offset + block->bytes);
    }
    return end;
}

/// Places the blocks in order, unless placing the large ones by size saves much memory. The first `kept` stay in order.
size_t place(std::vector<Block>& blocks, size_t kept) {
    constexpr size_t kSmallArena = size_t{64} << 20U, kLargePerArena = 1000, kMostLarge = 4000;
    constexpr double kWorthwhile = 0.9;
    std::vector<Block*> all, small, large;
    all.reserve(blocks.size());
    for (Block& block : blocks) all.push_back(&block);
    const size_t inOrder = placeInOrder(all);
    for (size_t i = 0; i < all.size(); ++i)
        (i >= kept && all[i]->bytes > inOrder / kLargePerArena ? large : small).push_back(all[i]);
    if (inOrder <= kSmallArena || large.size() > kMostLarge) return inOrder;
    const size_t bySize = placeBySize(large, placeInOrder(small));
    return static_cast<double>(bySize) < kWorthwhile * static_cast<double>(inOrder) ? bySize : placeInOrder(all);
}

}  // namespace

MemoryLayout planMemory(const Program& program, const std::vector<TensorType>& stored, std::span<const TensorId> kept,
                        std::span<const TensorId> external) {
    constexpr size_t kUnplaced = SIZE_MAX, kExternal = SIZE_MAX - 1;
    const size_t end = program.instructions.size();
    std::vector<std::vector<TensorId>> touched(end);
    std::vector<size_t> lastUse(stored.size());
    for (size_t i = 0; i < end; ++i) {
        touched[i] = readsOf(program.instructions[i].operation);
        std::ranges::copy(writesOf(program.instructions[i].operation), std::back_inserter(touched[i]));
        for (TensorId& id : touched[i]) lastUse[id = program.owner(id)] = i;
    }

    std::vector<Block> blocks;
    std::vector<size_t> blockOf(stored.size(), kUnplaced);  // By owner.
    const auto add = [&](TensorId id, size_t first) {
        if (blockOf[id] != kUnplaced) return;
        blockOf[id] = blocks.size();
        const size_t lines = std::max<size_t>(1, (stored[id].bytes() + kBufferAlignment - 1) / kBufferAlignment);
        blocks.push_back({lines * kBufferAlignment, first, lastUse[id]});
    };
    for (const TensorId id : external) blockOf[id] = kExternal;
    for (const TensorId id : kept) {
        lastUse[program.owner(id)] = end;
        add(program.owner(id), 0);
    }
    const size_t keptBlocks = blocks.size();
    for (size_t i = 0; i < end; ++i) {
        if (const auto [read, written] = inPlacePair(program.instructions[i].operation, stored); written != kNoTensor) {
            const TensorId from = program.owner(read), to = program.owner(written);
            if (lastUse[from] == i && blockOf[from] < kExternal && blockOf[to] == kUnplaced &&
                stored[from].bytes() == stored[to].bytes())
                blocks[blockOf[to] = blockOf[from]].last = lastUse[to];
        }
        for (const TensorId id : touched[i]) add(id, i);
    }

    MemoryLayout layout{std::vector(stored.size(), kNotInArena), place(blocks, keptBlocks)};
    for (TensorId id = 0; id < stored.size(); ++id) {
        if (const size_t block = blockOf[program.owner(id)]; block < kExternal)
            layout.offsets[id] = blocks[block].offset;
    }
    return layout;
}

}  // namespace mantissa
