#pragma once

// The searches behind findHazards(), and what they share.

#include "engine/diagnostics/hazards/hazards.h"

namespace mantissa::hazards {

/// Finds the hazards where the data meets the model: at its inputs, and at its outputs with their targets.
void findAtInputsAndOutputs(const HazardContext& context, std::vector<Hazard>& found);
/// Finds the hazards in the optimizer and the loss scale.
void findInTraining(const HazardContext& context, std::vector<Hazard>& found);

/// Returns the hazard with a fix that runs these layers in float32.
Hazard withFloat32Fix(Hazard hazard, const std::vector<std::string>& layers);

}  // namespace mantissa::hazards
