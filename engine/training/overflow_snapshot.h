#pragma once

#include "engine/numerics/policy.h"
#include "engine/training/trainer_snapshot.h"

namespace mantissa {

/// A run's state at a skip that widening a layer may cure. From it, the run can be fixed and resumed after it has
/// ended.
struct OverflowSnapshot {
    int64_t step = 0;
    std::string layer{};  // The layer that overflowed.
    Policies policies{};
    std::optional<double> learningRate{};  // The rate that the user had set in place of the schedule, if any.
    /// The variant's state before that step, with the last healthy loss scale.
    TrainerSnapshot trainer{};
    /// The twin's state. The twin has already taken that step, and its loss was twinLoss.
    std::optional<TrainerSnapshot> twin{};
    double twinLoss = 0;
};

}  // namespace mantissa
