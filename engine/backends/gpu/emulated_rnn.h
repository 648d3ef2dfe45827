#pragma once

// cuDNN's recurrent calls on the host, from the equations in its manual.

#include "engine/backends/gpu/library_calls.h"

namespace mantissa::gpu {

/// With the weights in an order that cuDNN's is not, so that nothing can count on one.
RnnCall::Needs emulatedNeeds(const RnnCall& call, size_t workspace);
void emulateRnn(const RnnCall& call, const RnnCall::Tensors& tensors);

}  // namespace mantissa::gpu
