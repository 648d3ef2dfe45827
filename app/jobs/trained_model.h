#pragma once

// A trained model as a project of one variant, with all that it takes to predict with it or to train on.

#include "engine/files/project.h"
#include "engine/store/store.h"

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

/// Whether a run that ended so has left weights worth keeping in place of earlier ones.
bool hasTrainedWell(const EndRecord& end);

}  // namespace mantissa
