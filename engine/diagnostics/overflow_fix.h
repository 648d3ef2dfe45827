#pragma once

#include "engine/training/trainer.h"

namespace mantissa {

/// A step that was skipped for a reason that widening may cure.
struct Fault {
    int64_t step = 0;
    std::string layer{};
    Batch batch{};
    double healthyScale = 1;  // Before any such skip had lowered it.
};

/// Runs the layer in float32, and then each that the failing batch overflows in next, until that batch is finite.
/// Only then does it change `trainer`: its policies and its loss scale. Says in words what it did. Throws an
/// InputError that says why, if no widening helps.
std::string promoteToFloat32(Trainer& trainer, const Fault& fault, Arena& arena);

}  // namespace mantissa
