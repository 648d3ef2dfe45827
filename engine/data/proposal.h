#pragma once

// Builds a small model and training settings that suit a data set. The window and the manual call this a proposed
// model.

#include "engine/data/survey.h"
#include "engine/project/project.h"

namespace mantissa {

/// Returns a project with no layers, and a variant for each 16-bit format.
Project emptyProject();

/// Returns emptyProject() with a small model for this data, and settings to train it. If the summary has a problem,
/// throws that as an InputError.
Project proposeProject(const DataSurvey& summary);

/// Replaces the project's model, losses and data with those of proposeProject(). The other training settings are
/// replaced only if the project had no model.
void adoptProposal(Project& project, const DataSurvey& summary);

/// Returns the loss that suits the data. A classification loss takes logits.
Configured lossFor(const DataSurvey& summary);
/// Returns 1 / variance for a regression whose targets are far from unit scale, so that the loss is the fraction of
/// variance left unexplained. Otherwise it returns 1.
double lossWeightFor(const DataSurvey& summary);
/// Returns the config of a Rescaling layer that maps standardised values to the targets' own units.
Config outputScalingFor(const DataSurvey& summary);

}  // namespace mantissa
