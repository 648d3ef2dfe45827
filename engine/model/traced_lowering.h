#pragma once

#include "engine/model/layer_call.h"
#include "engine/model/modules.h"
#include "engine/model/traced_layers.h"

namespace mantissa {

/// Lowers one node of a Traced layer, and with the first declares the layer's weights. Throws InputError.
std::vector<MaskedTensor> lowerTraced(LoweredModel& model, const Policies& policies, const ModuleCode& code,
                                      const LayerCall::Context& context);

}  // namespace mantissa
