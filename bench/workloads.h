#pragma once

#include "engine/training/experiment.h"

namespace mantissa {

/// A model, how it is trained, and one random batch for it.
struct Workload {
    Graph graph{"workload"};
    TrainingConfig training{};
    Batch batch{};
};

/// One of README.md's, or "lstm:STEPS", "gru:STEPS" or "simplernn:STEPS". Throws InputError.
Workload workloadCalled(const std::string& name);

}  // namespace mantissa
