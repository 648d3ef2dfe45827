#pragma once

// Fits a model's input and output to its data. Only a valid model with one input and one output is changed.

#include "engine/data/data_summary.h"
#include "engine/project/project.h"

namespace mantissa {

/// Sets the last "units" setting, a final Rescaling and the loss to suit the targets. With `alsoFitInput`, also gives
/// the input the data's shape.
void fitModelToData(Project& project, const DataSummary& dataSummary, bool alsoFitInput);

/// Returns the model's final Rescaling if its scale or offset is far from what the targets need, and else null.
const Layer* findMismatchedRescaling(const Project& project, const DataSummary& dataSummary);

}  // namespace mantissa
