#pragma once

#include "engine/ops/program.h"

namespace mantissa {

/// Keras's FrameworkRules::decompose.
bool decomposeAsKeras(Program& program, const Operation& operation, bool showsSteps);
/// Keras's FrameworkRules::decomposeValue.
bool decomposeValueAsKeras(Program& program, const Operation& operation, bool showsSteps);

}  // namespace mantissa
