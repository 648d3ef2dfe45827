#pragma once

// The table of loss classes. What they compute, and the targets that they take, are in engine/plan/loss_function.h.

#include "engine/model/config_schema.h"
#include "engine/plan/loss_function.h"

namespace mantissa {

/// All that projects, the window, the findings and Keras's files know about one loss.
struct LossSpec {
    std::string className;  // Keras's.
    LossKind kind;
    Fields fields;
    std::string shortName{};  // Keras's abbreviation, such as "mse".
    /// What a message calls one of the values that the loss averages.
    const char* termName = "a term";
};

/// Returns one spec for each LossKind, in order.
const std::vector<LossSpec>& lossClasses();
const LossSpec& lossSpec(LossKind kind);

/// Throws InputError.
LossFunction lossFunction(const ClassConfig& loss);

/// The class of the loss on an output that is itself the loss.
inline constexpr const char* kModelLossClass = "ModelLoss";
struct Graph;
/// Returns that loss, with the kind of the last loss function in the model's code.
LossFunction ownLossOf(const Graph& graph);

}  // namespace mantissa
