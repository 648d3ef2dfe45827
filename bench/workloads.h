#pragma once

#include "engine/training/experiment.h"

namespace mantissa {

/// A model, how it is trained, and one random batch for it.
struct Workload {
    Graph graph{"workload"};
    TrainingConfig training{};
    Batch batch{};
};

/// Builds a workload listed in README.md, or one of "lstm:STEPS", "gru:STEPS", "simplernn:STEPS" and "dense:LAYERS".
/// Throws InputError for any other name.
Workload makeWorkload(const std::string& name);

}  // namespace mantissa
