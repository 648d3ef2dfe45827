#pragma once

#include <filesystem>

#include "engine/ops/backend.h"

namespace mantissa {

namespace gpu {
class Device;
}

std::unique_ptr<Backend> makeGpuBackend(std::unique_ptr<gpu::Device> device);

/// Loads the CUDA plug-in, by default from beside the program. Throws an InputError that says why there is no GPU to
/// use.
std::unique_ptr<Backend> makeCudaBackend(const std::filesystem::path& plugIn = {}, int number = 0);
/// Those that CUDA_VISIBLE_DEVICES leaves. It throws likewise.
int countCudaDevices();

struct EmulatorOptions {
    /// Else it is a card of compute capability 7.5, with neither bfloat16 nor tf32.
    bool ampere = true;
    /// Else cuBLASLt and cuDNN turn every call down.
    bool libraries = true;
    size_t memoryBytes = size_t{8} << 30U;
};

/// The same back end and the same kernels, on the host. It is for tests, and slow.
std::unique_ptr<Backend> makeGpuEmulator(const EmulatorOptions& options = {});

}  // namespace mantissa
