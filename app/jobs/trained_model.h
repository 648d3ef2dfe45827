#pragma once

// A trained model as a project of one variant, with all that it takes to predict with it or to train on.

#include "engine/project/project.h"
#include "engine/runs/store/store.h"

namespace mantissa {

/// What a run has made of its project.
struct TrainingState {
    std::shared_ptr<const Weights> weights;
    OptimizerState optimizer;
    Policies policies;
    /// If the user has set one in mid-run, in place of any schedule.
    std::optional<double> learningRate;
};

/// `project` has one variant.
Project withTraining(Project project, TrainingState state);

/// From the run's backup. It needs neither the run's data nor its starting weights. Throws InputError.
Project trainedProjectOf(Store& store, int64_t run);

/// For a run of the first release, which kept no coding: works it out from the run's data, if that is as it was. Else
/// says why it cannot.
std::optional<std::string> recoverPreprocessingOfRun(Project& project, const Launch& launch);

/// So many of a run's last steps tell how it ended.
inline constexpr int64_t kLastStepsJudged = 3;

/// Whether its weights are worth keeping in place of earlier ones: it has not failed, skipped every step or diverged.
/// The log needs only its last steps and its last validation.
bool hasTrainedWell(const RunLog& run);
/// Such a log.
RunLog endOf(Store& store, int64_t run);

}  // namespace mantissa
