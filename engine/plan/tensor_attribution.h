#pragma once

#include "engine/model/lowering.h"
#include "engine/plan/gradients.h"

namespace mantissa {

/// What a tensor is to the layer that answers for its rounding.
struct Role {
    enum class Kind { Input, Weight, Inner, Output };

    std::string layer;
    Kind kind = Kind::Inner;
    bool isGradient = false;
    std::string weight{};  // Its name within the layer.

    /// "its kernel", "the gradient of its input", "a value inside it"
    std::string describe() const;
};

/// Finds the role of each tensor that the forward and backward passes write.
class TensorAttribution {
public:
    /// `program` is the model's own, with its backward pass.
    TensorAttribution(const Program& program, const Graph& graph, const LoweredModel& model,
                      const Derivation& derivation);

    /// A gradient that is cast for an earlier layer is that layer's, since its format is.
    Role of(TensorId tensor, const Origin& writtenBy) const;

private:
    Role ofValue(TensorId owner, size_t node) const;

    const Program& program_;
    const Graph& graph_;
    const LoweredModel& model_;
    const Derivation& derivation_;
    std::map<TensorId, size_t> writers_;      // Nodes.
    std::map<TensorId, TensorId> castsFrom_;  // By what they write.
    std::map<TensorId, const Variable*> variables_;
};

}  // namespace mantissa
