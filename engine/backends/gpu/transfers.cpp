#include "engine/backends/gpu/transfers.h"

namespace mantissa::gpu {

using enum Device::StreamId;

class Transfers::Snapshot final : public Readable {
public:
    Snapshot(Transfers& owner, const std::byte* from, size_t bytes)
        : owner_(owner), capacity_(std::bit_ceil(std::max<size_t>(bytes, 4096))) {
        auto pooled = owner.pinnedPool_.extract(capacity_);
        pinned_ = pooled ? std::move(pooled.mapped()) : owner.device_.allocate(capacity_, Device::MemoryKind::Pinned);
        owner.device_.copy(Compute, pinned_.get(), from, bytes);
        copyDone_ = owner.device_.recordEvent(Compute);
    }
    Snapshot(const Snapshot&) = delete;
    Snapshot& operator=(const Snapshot&) = delete;
    // The buffer can be reused even if the copy is still queued, as the next user's copy follows it in the stream.
    ~Snapshot() override { owner_.pinnedPool_.emplace(capacity_, std::move(pinned_)); }

    void read(size_t offset, std::span<std::byte> bytes) const override {
        if (copyDone_) owner_.device_.synchronizeEvent(std::exchange(copyDone_, nullptr));
        std::copy_n(pinned_.get() + offset, bytes.size(), bytes.data());
    }

private:
    Transfers& owner_;
    size_t capacity_;
    Device::Memory pinned_;
    mutable Device::Event copyDone_;
};

void Transfers::advancePage() {
    flush();
    pages_[page_].lastUse = device_.recordEvent(Compute);
    Page& next = pages_[(page_ + 1) % pages_.size()];
    if (next.lastUse) device_.synchronizeEvent(next.lastUse);
    if (!next.pinned) next.pinned = device_.allocate(kPageBytes, Device::MemoryKind::Pinned);
    if (!next.staging) next.staging = device_.allocate(kPageBytes, Device::MemoryKind::OnDevice);
    page_ = &next - pages_.data();
    used_ = 0;
}

void Transfers::write(std::byte* allocation, size_t offset, std::span<const std::byte> bytes) {
    std::byte* to = allocation + offset;
    while (!bytes.empty()) {
        // Two allocations may be adjacent in memory, but a single copy must not span both.
        const bool continues = !pendingCopies_.empty() && pendingCopies_.back().allocation == allocation &&
                               pendingCopies_.back().to + pendingCopies_.back().bytes == to;
        if (!continues) used_ = (used_ + Device::kAlignment - 1) / Device::kAlignment * Device::kAlignment;
        if (used_ == kPageBytes) advancePage();
        if (!continues || pendingCopies_.empty()) pendingCopies_.push_back({allocation, to, used_, 0});
        const size_t count = std::min(bytes.size(), kPageBytes - used_);
        std::copy_n(bytes.data(), count, pages_[page_].pinned.get() + used_);
        pendingCopies_.back().bytes += count;
        used_ += count;
        to += count;
        bytes = bytes.subspan(count);
    }
}

void Transfers::flush() {
    if (pendingCopies_.empty()) return;
    const std::vector<PendingCopy> copies = std::exchange(pendingCopies_, {});
    const Page& page = pages_[page_];
    const size_t first = copies.front().offset;
    device_.copy(Upload, page.staging.get() + first, page.pinned.get() + first,
                 copies.back().offset + copies.back().bytes - first);
    device_.streamWaitEvent(Compute, device_.recordEvent(Upload));
    for (const auto& [allocation, to, offset, bytes] : copies)
        device_.copy(Compute, to, page.staging.get() + offset, bytes);
}

void Transfers::read(const std::byte* from, std::span<std::byte> bytes) {
    flush();
    device_.copy(Compute, bytes.data(), from, bytes.size());
    device_.synchronizeEvent(device_.recordEvent(Compute));
}

std::shared_ptr<const Readable> Transfers::snapshot(const std::byte* from, size_t bytes) {
    flush();
    return std::make_shared<Snapshot>(*this, from, bytes);
}

}  // namespace mantissa::gpu
