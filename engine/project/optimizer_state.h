#pragma once

#include <optional>

#include "engine/numerics/loss_scaler.h"
#include "engine/ops/array.h"

namespace mantissa {

/// The optimizer's and the loss scaler's state (PyTorch's state_dict), with which training can continue in another run
/// or in Keras.
struct OptimizerState {
    /// By "LAYER/WEIGHT/SLOT", with the slots of slotsOf(). A missing slot has its initial value.
    Weights slots{};
    int64_t iterations = 0;
    /// Set if the loss scale is dynamic.
    std::optional<LossScaler::State> scaler{};
};

}  // namespace mantissa
