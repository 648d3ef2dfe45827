#pragma once

// The searches behind findHazards(), and what they share.

#include "engine/diagnostics/hazards/hazards.h"

namespace mantissa::hazards {

/// Where the data meets the model: its inputs, and its outputs with their targets.
void findAtEnds(const HazardScene& scene, std::vector<Hazard>& found);
/// In the optimizer and the loss scale.
void findInTraining(const HazardScene& scene, std::vector<Hazard>& found);

/// Completes a hazard with the fix of running these layers in float32.
Hazard fixedByFloat32(Hazard hazard, const std::vector<std::string>& layers);

}  // namespace mantissa::hazards
