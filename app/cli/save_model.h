#pragma once

#include "app/jobs/backends.h"
#include "app/jobs/model_saver.h"
#include "engine/runs/store/store.h"

namespace mantissa::cli {

/// Writes the model, and prints any notes about the file on standard error.
void saveModel(const ModelSaver& out, const Project& project, int64_t stepsPerEpoch = 0);
/// Saves the model that `run` produced, unless that would overwrite an existing file with the weights of a run that
/// failed, skipped every step or diverged. Returns whether it saved.
bool saveTrainedModel(const ModelSaver& out, const Project& trained, const RunLog& run);
/// Calls saveTrainedModel() with the model in a stored run's checkpoint.
bool saveStoredModel(Store& store, int64_t run, const Path& path);

/// Draws the weights that the project lacks from its seed, and rounds all to its first variant's formats.
Project withEveryWeight(Project project, const BackendChoice& choice);

}  // namespace mantissa::cli
