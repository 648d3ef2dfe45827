#pragma once

#include "engine/training/trainer.h"

namespace mantissa {

/// A step that was skipped for a reason that widening its layer may cure.
struct FixableSkip {
    int64_t step = 0;
    std::string layer{};
    Batch batch{};
    double healthyScale = 1;  // The loss scale before any such skip had lowered it.
};

/// Promotes the skip's layer to float32, and then each layer that the batch overflows in next, until its gradients,
/// its loss and the loss on any validation data of `source` are finite. Only then does it change `trainer`'s policies
/// and loss scale. Returns a message that says what it did. If no widening helps, it throws an InputError that says
/// why.
std::string promoteToFloat32(Trainer& trainer, const FixableSkip& skip, Arena& arena,
                             const BatchSource* source = nullptr);

}  // namespace mantissa
