#pragma once

#include "engine/training/records.h"
#include "engine/training/run_control.h"
#include "engine/training/trainer.h"

namespace mantissa {

/// The loss over all validation rows, with accuracy for a classifier and errors for a regression. Empty if the run is
/// stopped on the way.
std::vector<Metric> validate(Trainer& trainer, const BatchSource& source, const RunControl& control);

}  // namespace mantissa
