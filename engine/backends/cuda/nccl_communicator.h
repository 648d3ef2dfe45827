#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "engine/ops/communicator.h"

namespace mantissa::cuda {

/// Returns null if NCCL is not installed, or the plug-in was built without its header.
std::unique_ptr<Communicator> makeNcclCommunicator(int gpu, cudaStream_t stream);

}  // namespace mantissa::cuda
