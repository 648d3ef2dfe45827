#pragma once

#include "engine/model/lowering.h"
#include "engine/plan/autodiff.h"

namespace mantissa {

/// The layer whose policy rounds a tensor, and whether the tensor is that layer's input, weight, intermediate value or
/// output, or the gradient of one. A value inside a loss belongs to the layer whose output the loss is on.
struct Role {
    enum class Kind { Input, Weight, Inner, Output, Loss };

    std::string layer;
    Kind kind = Kind::Inner;
    bool isGradient = false;
    std::string weight{};          // The weight's name within the layer, such as "kernel".
    const char* phrase = nullptr;  // What a value inside the layer is, if its TensorLabel says so.

    /// Returns a phrase such as "its kernel", "the gradient of its input" or "a value inside it".
    std::string describe() const;
};

/// Finds the role of each tensor that the forward and backward passes write.
class TensorAttribution {
public:
    /// `program` must be the one that `model` was lowered to, with its backward pass added. `lossTensors` are the
    /// first tensor that its objectives added, and the one after the last.
    TensorAttribution(const Program& program, const Graph& graph, const LoweredModel& model,
                      const GradientMap& gradientMap, std::pair<TensorId, TensorId> lossTensors);

    /// A gradient that is cast to an earlier layer's format is attributed to that layer.
    Role of(TensorId tensor, const Origin& writtenBy) const;
    /// Whether the tensor is a gradient, and not just a step on the way to one.
    bool isGradientOfValue(TensorId tensor) const {
        return gradientMap_.forwardTensors.contains(program_.owner(tensor));
    }

private:
    Role ofValue(TensorId owner, size_t node) const;

    const Program& program_;
    const Graph& graph_;
    const LoweredModel& model_;
    const GradientMap& gradientMap_;
    std::pair<TensorId, TensorId> lossTensors_;
    std::map<TensorId, size_t> writers_;      // The node that writes each forward tensor.
    std::map<TensorId, TensorId> castsFrom_;  // Maps a cast's output to its input.
    std::map<TensorId, const Variable*> variables_;
};

}  // namespace mantissa
