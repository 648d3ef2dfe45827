#pragma once

#include "app/jobs/training_job.h"
#include "engine/runs/comparison/sweep.h"

namespace mantissa {

struct SweepProgress {
    int64_t runs = 0;    // In all.
    int64_t reused = 0;  // Those that the store had already.
    double done = 0;     // The share of the rest.
    std::string doing{};
};

/// Trains whatever the store lacks of these experiments, as `like` says but for its project. Returns every run of the
/// sweep so far, in its order. `report` is called at each step, on this thread. Throws InputError.
std::vector<int64_t> runSweep(const std::vector<Project>& experiments, const TrainingRequest& like,
                              const std::function<void(const SweepProgress&)>& report);

}  // namespace mantissa
