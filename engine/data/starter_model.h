#pragma once

// Builds a small model and training settings that suit a data set. The window and the manual call this a proposed
// model.

#include "engine/data/data_summary.h"
#include "engine/project/project.h"

namespace mantissa {

/// Returns a project with no layers, and a variant for each 16-bit format.
Project emptyProject();

/// Returns emptyProject() with a small model for this data, and settings to train it. If the summary has a problem,
/// throws that as an InputError.
Project makeStarterProject(const DataSummary& summary);

/// Replaces the project's model, losses and data with those of makeStarterProject(). The other training settings are
/// replaced only if the project had no model.
void applyStarterModel(Project& project, const DataSummary& summary);

/// Returns the loss that suits the data. A classification loss takes logits.
ClassConfig suggestedLoss(const DataSummary& summary);
/// Returns 1 / variance for a regression whose targets are far from unit scale, so that the loss is the fraction of
/// variance left unexplained. Otherwise it returns 1.
double suggestedLossWeight(const DataSummary& summary);
/// Returns the config of a Rescaling layer that maps standardised values to the targets' own units.
Config suggestedOutputRescaling(const DataSummary& summary);

}  // namespace mantissa
