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

}  // namespace

size_t Launcher::run(std::span<const Operation> operations) {
    operations_ = operations;
    for (const Operation& operation : operations) {
        scratchUsed_ = scratchPersistent_;
        inDouble_ = worksInDouble(operation, tensors_);
        std::visit(*this, operation);
    }
    return scratchPeak_;
}

void Launcher::runNested(const std::vector<TensorType>& tensors, const std::vector<std::byte*>& addresses,
                         std::span<const Operation> operations) {
    Launcher inner(device_, hasTf32_, tensors, isDryRun() ? Addresses{} : addresses, allocateScratch(0));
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

void Launcher::launch(const Kernel& kernel, Index blocks) {
    if (!isDryRun() && blocks > 0) device_.launch(kernel, blocks, skipFlag_);
}

}  // namespace mantissa::gpu
