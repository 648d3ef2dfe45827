#pragma once

// Emulates cuDNN's LSTM and GRU on the host, from the equations in its manual.

#include "engine/backends/gpu/library_calls.h"

namespace mantissa::gpu {

/// Orders the weights differently from cuDNN on purpose, so that no caller can rely on either order.
RnnCall::MemoryLayout emulatedRnnLayout(const RnnCall& call, size_t workspace);
void emulateRnn(const RnnCall& call, const RnnCall::Tensors& tensors);

}  // namespace mantissa::gpu
