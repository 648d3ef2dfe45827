#pragma once

#include "engine/plan/plan.h"

namespace mantissa {

/// Throws the InputError that planning a training step would for a loss or a regularizer that is invalid or gives no
/// gradient. It stops after the backward pass, so it needs no back end and is fast enough to run after each edit.
void requireTrainable(const Task& task);

}  // namespace mantissa
