#pragma once

#include "engine/numerics/loss_scaler.h"
#include "engine/numerics/policy.h"
#include "engine/ops/array.h"

namespace mantissa {

/// All that a trainer's next step depends on.
struct TrainerSnapshot {
    Weights state;
    LossScaler::State scaler;
    int64_t goodSteps;
};

/// A run as it stood at a skip that widening may cure, so that it can be taken up from there once it has ended.
struct OverflowSnapshot {
    int64_t step = 0;
    std::string layer{};  // That was at fault.
    Policies policies{};
    std::optional<double> learningRate{};  // If the user had set one.
    /// Ahead of that step, with the last healthy loss scale.
    TrainerSnapshot own{};
    /// It has taken that step already, with this loss.
    std::optional<TrainerSnapshot> twin{};
    double twinLoss = 0;
};

}  // namespace mantissa
