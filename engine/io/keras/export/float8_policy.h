#pragma once

// Keras's float8 policy, which only Dense and EinsumDense layers can be given.

#include "engine/io/keras/conversion_notes.h"
#include "engine/model/config_schema.h"
#include "engine/model/lowering.h"

namespace mantissa {

/// As lowerChecked(). But whatever the framework, the layers have float8, and its scaling state, just where Keras has
/// them, and a note says if that is a change.
LoweredModel lowerWithKerasFloat8(const Graph& graph, const Policies& policies, ConversionNotes& notes);

/// As nearestCommonPolicy(), but keeps float8 operands.
Policy nearestKerasPolicy(const Policy& policy);

/// Returns the "dtype" setting that gives a layer with these settings a float8 policy. An attention layer gets a
/// DTypePolicyMap that names its projections.
Value float8Dtype(const Policy& policy, const Settings& settings, bool isAttention);

/// Returns Python that defines quantize_model(), which gives the float8 layers their policy. It is empty if there are
/// none.
std::string float8Code(const Graph& graph, const LoweredModel& model, ConversionNotes& notes);

}  // namespace mantissa
