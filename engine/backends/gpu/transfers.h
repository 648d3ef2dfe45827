#pragma once

#include "engine/backends/gpu/device.h"

namespace mantissa::gpu {

/// Asynchronous copies between the host and a device, through a ring of pinned pages.
class Transfers {
public:
    explicit Transfers(Device& device) : device_(device) {}

    /// Copies the bytes to pinned memory before it returns. From there they go to a staging buffer on the upload
    /// stream, overlapping with running kernels, and then to their destination in order on the compute stream.
    void write(std::byte* allocation, size_t offset, std::span<const std::byte> bytes);
    /// Queues the pending writes. Call it before queueing any other work.
    void flush();

    /// Blocks until the bytes have arrived.
    void read(const std::byte* from, std::span<std::byte> bytes);
    /// Starts a copy to the host, which is waited for only when the result is read. The result must not outlive this
    /// object.
    std::shared_ptr<const Readable> snapshot(const std::byte* from, size_t bytes);

private:
    class Snapshot;

    static constexpr size_t kPageBytes = size_t{4} << 20U;

    /// Pinned host memory, and its staging buffer on the device.
    struct Page {
        Device::Memory pinned, staging;
        Device::Event lastUse;
    };

    /// A copy from `offset` in the current page's staging buffer to its destination.
    struct PendingCopy {
        const std::byte* allocation;
        std::byte* to;
        size_t offset, bytes;
    };

    void advancePage();

    Device& device_;
    std::array<Page, 16> pages_;
    size_t page_ = 0;
    size_t used_ = kPageBytes;  // Bytes of the current page.
    std::vector<PendingCopy> pendingCopies_;
    std::multimap<size_t, Device::Memory> pinnedPool_;  // Free buffers for snapshots, by capacity.
};

}  // namespace mantissa::gpu
