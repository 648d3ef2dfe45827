#pragma once

#include "engine/io/keras/conversion_notes.h"
#include "engine/model/lowering.h"

namespace mantissa {

/// Adds a note for each layer whose policy the lowering decided: one under _infer, and one that ids pass through. An
/// export to `library` writes out the policy that it came to.
void noteResolvedPolicies(const Graph& graph, const Policies& policies, const LoweredModel& model, const char* library,
                          ConversionNotes& notes);

}  // namespace mantissa
