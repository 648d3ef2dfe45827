#pragma once

// Turns a run into a project of one variant, with everything needed to predict or to continue training.

#include "engine/project/project.h"
#include "engine/runs/store/store.h"

namespace mantissa {

/// The parts of a project that training changes.
struct TrainingState {
    std::shared_ptr<const Weights> weights;
    OptimizerState optimizer;
    Policies policies;
    /// The rate that the user set during the run, if any. It replaces the schedule.
    std::optional<double> learningRate;
};

/// Returns `project`, which must have one variant, with the state in place of its own.
Project withTrainingState(Project project, TrainingState state);

/// Builds the trained project from a stored run's checkpoint. It needs neither the run's data nor its initial weights.
/// Throws InputError.
Project loadTrainedProject(Store& store, int64_t run);

/// Fits the preprocessing again for a run of the first release, which did not store it. Returns the reason if it
/// cannot, as when the run's data has changed. It does nothing for any other run.
std::optional<std::string> recoverPreprocessingOfRun(Project& project, const LaunchSettings& launch);

/// A run has diverged if this many of its last steps all have a loss that is not finite.
inline constexpr int64_t kDivergenceWindow = 3;

/// Whether the run's weights may overwrite an earlier model: it has not failed, skipped every step or diverged. The log
/// needs only its last steps and its last validation.
bool hasUsableWeights(const RunLog& run);
/// Loads just enough of a run's log for hasUsableWeights().
RunLog loadEndOfRun(Store& store, int64_t run);

}  // namespace mantissa
