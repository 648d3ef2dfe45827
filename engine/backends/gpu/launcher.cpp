#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {
namespace {

/// A float holds integers exactly only up to 2^24, so operations that carry integers as values (and not as masks, ids
/// or argmax indices) also compute in double.
bool worksInDouble(const Operation& operation, const std::vector<TensorType>& tensors) {
    const auto isInteger = [&](TensorId id) { return tensors[id].kind == TensorKind::Integer; };
    if (needsDouble(operation, tensors)) return true;
    if (const auto* op = std::get_if<Pointwise>(&operation)) return computesOnIntegers(*op, tensors);
    if (const auto* op = std::get_if<Gather>(&operation)) return isInteger(op->table);
    return isOneOf<Map, Combine, Concat, Slice, Transpose, Round, Extremum>(operation) &&
           std::ranges::any_of(readsOf(operation), isInteger);
}

bool isCast(const Operation& operation) {
    return isOneOf<Map>(operation) && std::get<Map>(operation).function.isIdentity();
}

/// The bytes that some tensors occupy.
class Footprint {
public:
    void add(const std::byte* first, size_t bytes) {
        const std::byte*& end = ends_[first];
        end = std::max(end, first + bytes);
    }
    bool overlaps(const std::byte* first, size_t bytes) const {
        return std::any_of(ends_.begin(), ends_.lower_bound(first + bytes),
                           [&](const auto& range) { return range.second > first; });
    }

private:
    std::map<const std::byte*, const std::byte*> ends_;  // By first byte.
};

}  // namespace

size_t Launcher::run(std::span<const Operation> operations) {
    while (!operations.empty()) {
        scratchUsed_ = 0;
        inDouble_ = worksInDouble(operations.front(), tensors_);
        const std::span batch = operations.first(countBatchable(operations));
        std::visit(
            [&]<class Op>(const Op& first) {
                if constexpr (std::is_same_v<Op, Map> || std::is_same_v<Op, Amax> || std::is_same_v<Op, Distance> ||
                              std::is_same_v<Op, Update>) {
                    std::vector<Op> ops;
                    for (const Operation& operation : batch) ops.push_back(std::get<Op>(operation));
                    if (ops.size() > 1) return (*this)(ops);
                }
                (*this)(first);
            },
            batch.front());
        operations = operations.subspan(batch.size());
    }
    return scratchPeak_;
}

// Tensors may share memory, so independence is judged by address. A dry run has no addresses, and assumes it.
size_t Launcher::countBatchable(std::span<const Operation> operations) const {
    constexpr size_t kMaxBatch = 1024;
    const Operation& first = operations.front();
    if (!isCast(first) && !isOneOf<Amax, Distance, Update>(first)) return 1;
    Footprint read, written;
    size_t count = 0;
    for (; count < operations.size() && count < kMaxBatch; ++count) {
        const Operation& next = operations[count];
        if (next.index() != first.index() || isCast(next) != isCast(first) ||
            worksInDouble(next, tensors_) != inDouble_)
            break;
        if (isDryRun()) continue;
        const std::vector<TensorId> reads = readsOf(next), writes = writesOf(next);
        const auto touch = [&](const std::vector<TensorId>& ids, const Footprint& earlier) {
            return std::ranges::any_of(
                ids, [&](TensorId id) { return earlier.overlaps(address(id), tensors_[id].bytes()); });
        };
        if (touch(reads, written) || touch(writes, written) || touch(writes, read)) break;
        for (const TensorId id : reads) read.add(address(id), tensors_[id].bytes());
        for (const TensorId id : writes) written.add(address(id), tensors_[id].bytes());
    }
    return count;
}

void Launcher::runNested(const std::vector<TensorType>& tensors, const std::vector<std::byte*>& addresses,
                         std::span<const Operation> operations) {
    Launcher inner(device_, capabilities_, tensors, isDryRun() ? Addresses{} : addresses, allocateScratch(0));
    scratchPeak_ = std::max(scratchPeak_, scratchUsed_ + inner.run(operations));
}

std::byte* Launcher::allocateScratch(size_t bytes) {
    std::byte* const start = scratch_ == nullptr ? nullptr : scratch_ + scratchUsed_;
    scratchUsed_ += (bytes + Device::kAlignment - 1) / Device::kAlignment * Device::kAlignment;
    scratchPeak_ = std::max(scratchPeak_, scratchUsed_);
    return start;
}

Launcher::View Launcher::scratchView(Shape shape, Storage storage) {
    requireWithinLimits(shape);
    std::byte* const start = allocateScratch(elementCount(shape) * bytesPerElement(storage));
    return {std::move(shape), formatOf(storage), storage, start};
}

}  // namespace mantissa::gpu
