#pragma once

#include <filesystem>

#include "engine/ops/backend.h"

namespace mantissa {

namespace gpu {
class Device;
}

/// Makes the GPU back end on a device, which is either a CUDA GPU or the emulator.
std::unique_ptr<Backend> makeGpuBackend(std::unique_ptr<gpu::Device> device);

/// Loads the CUDA plug-in, by default from beside the program. Throws an InputError that says why there is no GPU to
/// use.
std::unique_ptr<Backend> makeCudaBackend(const std::filesystem::path& plugIn = {}, int number = 0);
/// The number of GPUs that CUDA_VISIBLE_DEVICES leaves visible. Throws as makeCudaBackend() does.
int countCudaDevices();

/// Which GPU the emulator imitates.
struct EmulatorOptions {
    /// If false, the GPU has compute capability 7.5, with neither bfloat16 nor tf32.
    bool ampere = true;
    /// If false, cuBLASLt and cuDNN support no call, so the fallback kernels run, and there is no NCCL.
    bool libraries = true;
    size_t memoryBytes = size_t{8} << 30U;
};

/// The GPU back end with its kernels run on the host. It is slow, and meant for tests.
std::unique_ptr<Backend> makeGpuEmulator(const EmulatorOptions& options = {});

}  // namespace mantissa
