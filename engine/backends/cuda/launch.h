#pragma once

#include <cuda_runtime_api.h>

#include "engine/backends/gpu/kernels/kernel_variant.h"

namespace mantissa::cuda {

/// Launches a kernel. See gpu::Device::launch(). `arrivals` are gpu::kArrivalCounters zeros, which it leaves as zeros.
cudaError_t launch(const gpu::Kernel& kernel, const double* skipFlag, gpu::Index* arrivals, cudaStream_t stream);

}  // namespace mantissa::cuda
