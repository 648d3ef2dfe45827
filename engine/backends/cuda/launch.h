#pragma once

#include <cuda_runtime_api.h>

#include "engine/backends/gpu/kernels/kernel_variant.h"

namespace mantissa::cuda {

/// Launches a kernel. See gpu::Device::launch().
cudaError_t launch(const gpu::Kernel& kernel, gpu::Index blocks, const double* skipFlag, cudaStream_t stream);

}  // namespace mantissa::cuda
