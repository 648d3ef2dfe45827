#pragma once

#include <map>
#include <span>

#include "engine/model/frameworks/framework_rules.h"
#include "engine/ops/program.h"

namespace mantissa {

/// A starting point of the backward pass: a tensor and its gradient.
struct GradientSeed {
    TensorId tensor;
    TensorId gradient;
};

/// Links the tensors of the backward pass to those of the forward pass. No id is that of a view.
struct GradientMap {
    /// Maps a gradient, or one contribution to it, to its forward tensor.
    std::map<TensorId, TensorId> forwardTensors;
    /// Maps a forward tensor to its total gradient.
    std::map<TensorId, TensorId> totals;
};

/// Reverse-mode automatic differentiation. Appends the backward pass to `program`, and returns the gradient of each
/// variable, or kNoTensor for one that the seeds do not depend on. A gradient has its tensor's gradientType(). The
/// exception is a variable that is read through one cast: its gradient keeps the cast's format, since widening it would
/// change no value.
std::vector<TensorId> differentiate(Program& program, std::span<const GradientSeed> seeds,
                                    std::span<const TensorId> variables, const GradientRules& rules = {},
                                    GradientMap* gradientMap = nullptr);

}  // namespace mantissa
