#pragma once

#include <map>
#include <span>

#include "engine/ops/program.h"

namespace mantissa {

/// A tensor and the gradient that the backward pass starts from there.
struct Seed {
    TensorId tensor;
    TensorId gradient;
};

/// How the tensors of a backward pass belong to those of the forward one. All are owners.
struct Derivation {
    /// By a gradient or a part of one, what it is the gradient of.
    std::map<TensorId, TensorId> subjects;
    /// By a tensor, its whole gradient.
    std::map<TensorId, TensorId> totals;
};

/// Appends the backward pass of `program`, and returns the gradient of each variable, or kNoTensor for one that the
/// seeds do not depend on. A gradient has its tensor's type for gradients, except that a variable read through one cast
/// keeps the cast's: widening it would change no value.
std::vector<TensorId> differentiate(Program& program, std::span<const Seed> seeds, std::span<const TensorId> variables,
                                    Derivation* derivation = nullptr);

}  // namespace mantissa
