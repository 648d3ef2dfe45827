#pragma once

#include <optional>

#include "engine/numerics/loss_scaler.h"
#include "engine/ops/array.h"

namespace mantissa {

/// What training has built up beside the weights, so that it can carry on in another run or in Keras.
struct OptimizerState {
    /// By "LAYER/WEIGHT/SLOT", with the slots of OptimizerRule::slotNames(). One that is missing is zero.
    Weights slots{};
    int64_t iterations = 0;
    /// Of a dynamic loss scale.
    std::optional<LossScaler::State> scaler{};
};

}  // namespace mantissa
