#pragma once

#include <deque>

#include "engine/backends/gpu/device.h"
#include "engine/backends/gpu/gpu_backend.h"

namespace mantissa::gpu {

/// A device on the host that is as unhelpful as a real one may be: work runs only once something waits for it, fresh
/// memory is full of NaN, threads run backwards, and a capture keeps the arguments that it saw.
class EmulatedDevice final : public Device {
public:
    struct Counts {
        int64_t launches = 0;  // Outside graphs, with library calls.
        int64_t replays = 0;
        int64_t copies = 0;
        int64_t recurrences = 0;  // Passes that were left to the library.
        /// Waits of the host that left the work lane with nothing to do.
        int64_t stalls = 0;
    };

    explicit EmulatedDevice(const EmulatorOptions& options) : options_(options) {}

    const Counts& counts() const { return counts_; }

    BackendInfo info() const override;
    Memory allocate(size_t bytes, Place place) override;
    void zero(std::byte* at, size_t bytes) override;
    void copy(Lane lane, std::byte* to, const std::byte* from, size_t bytes) override;
    Mark mark(Lane lane) override;
    void follow(Lane lane, const Mark& mark) override;
    void await(const Mark& mark) override;
    void launch(const Kernel& kernel, Index blocks, const double* gate) override;
    std::optional<size_t> prepare(const Gemm& call) override;
    std::optional<size_t> prepare(const Convolution& call) override;
    std::optional<RnnCall::Needs> prepare(const RnnCall& call) override;
    void run(const Gemm& call, const void* first, const void* second, void* result, void* workspace) override;
    void run(const Convolution& call, void* image, void* kernel, void* features, void* workspace) override;
    void run(const RnnCall& call, const RnnCall::Tensors& tensors) override;
    std::function<void()> capture(const std::function<void()>& work) override;

private:
    using Job = std::function<void()>;

    struct Queue {
        std::deque<Job> jobs;
        size_t done = 0;
    };

    struct Point {
        Queue* queue;
        size_t jobs;
    };

    Queue& queueOf(Lane lane);
    void queueWork(Job job);
    static void runTo(const Point& point);

    EmulatorOptions options_;
    std::array<Queue, 2> queues_;
    std::optional<std::vector<Job>> captured_;
    size_t bytesHeld_ = 0;
    Counts counts_;
};

}  // namespace mantissa::gpu
