#pragma once

#include "app/jobs/training_job.h"
#include "engine/runs/comparison/sweep.h"

namespace mantissa {

struct SweepProgress {
    int64_t runs = 0;         // The number of runs in the whole sweep.
    int64_t reused = 0;       // How many of them the store had already.
    double fractionDone = 0;  // The fraction of the other runs that has been trained.
    std::string activity{};   // The seed and the variants that began last. It is empty in the first report.
};

/// Trains the runs of these experiments that the store lacks. `base` gives every setting except the project. Returns
/// the ids of the sweep's runs in order, which are fewer if it was cancelled. Small models train side by side, with the
/// bits that they would have alone. `report` is called several times a second, on this thread. Throws InputError.
std::vector<int64_t> runSweep(const std::vector<Project>& experiments, const TrainingRequest& base,
                              const std::function<void(const SweepProgress&)>& report);

}  // namespace mantissa
