#pragma once

#include "engine/diagnostics/probes/probe_record.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Samples the operands of a training step, or with Mode::OperandsValidation those of a prediction, and quantizes the
/// samples under each layer's own recipe and under each of `others`. It fills in those two parts of the record's
/// layers, and changes nothing else.
void probeOperands(Runner& runner, Mode mode, const Batch& batch, const StepScalars& scalars,
                   std::span<const Recipe> others, ProbeRecord& record);

}  // namespace mantissa
