#pragma once

// Fills in what a project needs to carry on training where a Keras model stopped.

#include "engine/io/keras/import/model_file.h"
#include "engine/io/keras/import/weights.h"
#include "engine/project/project.h"

namespace mantissa {

/// Sets the project's batch size, optimizer, loss scaling and losses. If the model was saved without a loss, one is
/// proposed. Throws InputError.
void readTraining(const KerasFile& saved, const LoweredModel& lowered, Project& project);

/// Restores the optimizer's state, once the project has its training settings and weights. As in Keras, a state that
/// does not match the model is dropped with a note, and the model still loads.
void readOptimizer(const KerasFile& saved, const std::vector<SavedVariable>& variables, bool scalesByDefault,
                   Project& project);

}  // namespace mantissa
