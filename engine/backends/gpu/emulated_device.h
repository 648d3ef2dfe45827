#pragma once

#include <deque>

#include "engine/backends/gpu/device.h"
#include "engine/backends/gpu/gpu_backend.h"

namespace mantissa::gpu {

/// A Device that runs on the host, and exposes bugs by behaving as badly as a real GPU may: work runs only once
/// something waits for it, fresh memory is full of NaN, threads run in reverse order, and a captured graph keeps the
/// arguments that it was captured with.
class EmulatedDevice : public Device {
public:
    /// What the device has been asked to do, for tests to check.
    struct Counts {
        int64_t launches = 0;      // Kernel launches and library calls outside graphs.
        int64_t libraryCalls = 0;  // Those of the launches that are not our own kernels.
        int64_t replays = 0;
        int64_t copies = 0;
        /// Host synchronisations that drained the compute stream.
        int64_t stalls = 0;
    };

    explicit EmulatedDevice(const EmulatorOptions& options) : options_(options) {}

    const Counts& counts() const { return counts_; }

    BackendInfo info() const override;
    Memory allocate(size_t bytes, MemoryKind kind) override;
    void zero(std::byte* at, size_t bytes) override;
    void copy(StreamId stream, std::byte* to, const std::byte* from, size_t bytes) override;
    Event recordEvent(StreamId stream) override;
    void streamWaitEvent(StreamId stream, const Event& event) override;
    void synchronizeEvent(const Event& event) override;
    void launch(const Kernel& kernel, const double* skipFlag) override;
    std::optional<size_t> prepare(const Gemm& call) override;
    std::optional<size_t> prepare(const Convolution& call) override;
    void run(const Gemm& call, const Gemm::Tensors& tensors) override;
    void run(const Convolution& call, void* image, void* kernel, void* features, void* workspace) override;
    std::function<void()> capture(const std::function<void()>& work) override;
    std::unique_ptr<Communicator> makeCommunicator() override;

protected:
    using Job = std::function<void()>;

    void enqueue(Job job);

private:
    struct Queue {
        std::deque<Job> jobs;
        size_t done = 0;
    };

    struct QueuePosition {
        Queue* queue;
        size_t jobs;
    };

    Queue& queueOf(StreamId stream);
    static void runUntil(const QueuePosition& position);

    EmulatorOptions options_;
    std::array<Queue, 2> queues_;
    std::optional<std::vector<Job>> captured_;
    std::array<Index, kArrivalCounters> arrivals_{};
    size_t bytesAllocated_ = 0;
    Counts counts_;
};

}  // namespace mantissa::gpu
