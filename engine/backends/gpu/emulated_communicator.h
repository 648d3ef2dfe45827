#pragma once

#include "engine/backends/gpu/device.h"

namespace mantissa::gpu {

/// Stands in for NCCL among the emulated devices of one process.
std::unique_ptr<Communicator> makeEmulatedCommunicator(Device& device);

}  // namespace mantissa::gpu
