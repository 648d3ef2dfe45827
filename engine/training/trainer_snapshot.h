#pragma once

#include "engine/numerics/loss_scaler.h"
#include "engine/ops/array.h"

namespace mantissa {

/// Everything that a trainer's next step depends on.
struct TrainerSnapshot {
    Weights state;
    LossScaler::State scaler;
    int64_t goodSteps;
};

}  // namespace mantissa
