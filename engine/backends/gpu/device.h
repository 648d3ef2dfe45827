#pragma once

#include "engine/backends/gpu/kernels/kernel_variant.h"
#include "engine/backends/gpu/library_calls.h"
#include "engine/ops/backend.h"

namespace mantissa::gpu {

/// All that the back end needs of a GPU: a thin layer over the CUDA runtime, cuBLASLt, cuDNN and NCCL. Work is queued
/// on two in-order streams. Every call throws if the device reports an error. One thread at a time may use a Device,
/// which must outlive the memory, events and graphs that it creates.
class Device {
public:
    enum class StreamId { Compute, Upload };
    enum class MemoryKind { OnDevice, Pinned };

    static constexpr size_t kAlignment = 256;

    /// Releasing the memory waits for all queued work.
    using Memory = std::shared_ptr<std::byte>;
    /// A recorded point in a stream, as a cudaEvent_t is.
    using Event = std::shared_ptr<void>;

    virtual ~Device() = default;

    virtual BackendInfo info() const = 0;

    /// The memory is aligned to kAlignment, and uninitialised. Throws OutOfMemory.
    virtual Memory allocate(size_t bytes, MemoryKind kind) = 0;
    virtual void zero(std::byte* at, size_t bytes) = 0;
    /// Either end may be on the device or on the host.
    virtual void copy(StreamId stream, std::byte* to, const std::byte* from, size_t bytes) = 0;

    virtual Event recordEvent(StreamId stream) = 0;
    /// Makes later work on the stream wait for the event.
    virtual void streamWaitEvent(StreamId stream, const Event& event) = 0;
    /// Blocks the host until the event has happened.
    virtual void synchronizeEvent(const Event& event) = 0;

    /// Queues a kernel on the compute stream. The kernel does nothing if `skipFlag`, an optional device address, holds
    /// a nonzero value when it runs. That is how an overflow skips the update without a trip to the host.
    virtual void launch(const Kernel& kernel, const double* skipFlag) = 0;

    /// Chooses an algorithm and returns its workspace size in bytes, or nothing if the library has no deterministic
    /// algorithm that keeps full precision.
    virtual std::optional<size_t> prepare(const Gemm& call) = 0;
    virtual std::optional<size_t> prepare(const Convolution& call) = 0;
    /// A call must be prepared before it is run.
    virtual void run(const Gemm& call, const Gemm::Tensors& tensors) = 0;
    virtual void run(const Convolution& call, void* image, void* kernel, void* features, void* workspace) = 0;

    /// Captures the launches and library calls of `work` in a CUDA graph, without running them. Calling the result
    /// launches the graph.
    virtual std::function<void()> capture(const std::function<void()>& work) = 0;

    /// See Backend::makeCommunicator().
    virtual std::unique_ptr<Communicator> makeCommunicator() = 0;
};

class OutOfMemory : public std::runtime_error {
public:
    OutOfMemory(size_t needed, size_t free, size_t total)
        : runtime_error(fmt::format("the GPU is out of memory: {} MiB more are needed, and {} of its {} MiB are free. "
                                    "Use a smaller batch or model, fewer variants, or the CPU.",
                                    (needed >> 20U) + 1, free >> 20U, total >> 20U)) {}
};

/// The plug-in's entry point. It takes the program's version and a GPU's index, modulo the number of GPUs, and throws
/// an InputError if there is no usable GPU.
using OpenDevice = Device* (*)(const char* version, int number);
using CountDevices = int (*)();
inline constexpr const char* kCountDevicesSymbol = "mantissaCountCudaDevices";
inline constexpr const char* kOpenDeviceSymbol = "mantissaOpenCudaDevice";

}  // namespace mantissa::gpu
