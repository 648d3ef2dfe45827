#pragma once

#include "engine/backends/gpu/kernels/kernel.h"
#include "engine/backends/gpu/library_calls.h"
#include "engine/ops/backend.h"

namespace mantissa::gpu {

/// All that the back end needs of a GPU. Work is queued on two lanes, each of which keeps its order. Every call throws
/// if the device reports a fault. One thread at a time may use it, and it must outlive all that it has made.
class Device {
public:
    enum class Lane { Work, Upload };
    enum class Place { OnDevice, Pinned };

    static constexpr size_t kAlignment = 256;

    /// Letting go of it waits for all work.
    using Memory = std::shared_ptr<std::byte>;
    /// A point in a lane.
    using Mark = std::shared_ptr<void>;

    virtual ~Device() = default;

    virtual BackendInfo info() const = 0;

    /// Aligned, with any contents. Throws OutOfMemory.
    virtual Memory allocate(size_t bytes, Place place) = 0;
    virtual void zero(std::byte* at, size_t bytes) = 0;
    /// Either end may be on the device or on the host.
    virtual void copy(Lane lane, std::byte* to, const std::byte* from, size_t bytes) = 0;

    virtual Mark mark(Lane lane) = 0;
    /// Makes the lane wait.
    virtual void follow(Lane lane, const Mark& mark) = 0;
    /// Makes the host wait.
    virtual void await(const Mark& mark) = 0;

    /// It does nothing if there is a gate, and that is not 0.
    virtual void launch(const Kernel& kernel, Index blocks, const double* gate) = 0;

    /// The bytes of workspace that a call needs, or nothing if the library has no exact and repeatable way to do it.
    virtual std::optional<size_t> prepare(const Gemm& call) = 0;
    virtual std::optional<size_t> prepare(const Convolution& call) = 0;
    virtual std::optional<RnnCall::Needs> prepare(const RnnCall& call) = 0;
    /// Only once it has been prepared.
    virtual void run(const Gemm& call, const void* first, const void* second, void* result, void* workspace) = 0;
    virtual void run(const Convolution& call, void* image, void* kernel, void* features, void* workspace) = 0;
    /// The backward pass, if there is a dy.
    virtual void run(const RnnCall& call, const RnnCall::Tensors& tensors) = 0;

    /// Records the launches and library calls of `work`, and runs none. Calling the result queues them all.
    virtual std::function<void()> capture(const std::function<void()>& work) = 0;
};

class OutOfMemory : public std::runtime_error {
public:
    OutOfMemory(size_t needed, size_t free, size_t total)
        : runtime_error(fmt::format("the GPU is out of memory: {} MiB more are needed, and {} of its {} MiB are free. "
                                    "Use a smaller batch or model, fewer variants, or the CPU.",
                                    (needed >> 20U) + 1, free >> 20U, total >> 20U)) {}
};

/// What the plug-in exports. It gets the program's version and a GPU's number, which wraps around, and throws an
/// InputError if there is no GPU to use.
using OpenDevice = Device* (*)(const char* version, int number);
using CountDevices = int (*)();
inline constexpr const char* kCountDevicesSymbol = "mantissaCountCudaDevices";
inline constexpr const char* kOpenDeviceSymbol = "mantissaOpenCudaDevice";

}  // namespace mantissa::gpu
