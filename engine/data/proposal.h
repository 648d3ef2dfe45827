#pragma once

#include "engine/data/survey.h"
#include "engine/project/project.h"

namespace mantissa {

/// No layers, and a variant for each 16-bit format.
Project emptyProject();

/// That, with a small model that learns this data and its training settings. Throws the survey's problem as an
/// InputError, if it has one.
Project proposeProject(const DataSurvey& survey);

/// Puts the proposal's model, losses and data in place of the project's. The rest of the training settings go too only
/// where there was no model.
void adoptProposal(Project& project, const DataSurvey& survey);

/// The loss that suits the data, on an output that gives raw scores.
Configured lossFor(const DataSurvey& survey);
/// It makes a regression's loss the share of the targets' variance that is not explained.
double lossWeightFor(const DataSurvey& survey);
/// For a Rescaling that takes values near 1 to the targets' own units.
Config outputScalingFor(const DataSurvey& survey);

}  // namespace mantissa
