#pragma once

#include "engine/plan/plan.h"

namespace mantissa {

/// Throws the InputError that planning a training step would, for a loss or a regularizer that cannot be had or that
/// gives no gradient. It stops at the backward pass, so it needs no back end, and is quick enough to follow each edit.
void checkGradients(const Task& task);

}  // namespace mantissa
