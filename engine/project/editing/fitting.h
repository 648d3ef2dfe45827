#pragma once

// For a sound model with one input and one output. Any other is left alone.

#include "engine/data/survey.h"
#include "engine/project/project.h"

namespace mantissa {

/// Gives the last layer with units, a last Rescaling and the loss what the targets need, and if asked the input the
/// data's shape.
void fitEnds(Project& project, const DataSurvey& survey, bool inputToo);

/// A last Rescaling, if it is far from what the targets need.
const Layer* misfitScaling(const Project& project, const DataSurvey& survey);

}  // namespace mantissa
