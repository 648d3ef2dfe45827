#pragma once

#include "engine/model/lowering.h"

namespace mantissa {

/// The dtypes in which a variable is stored and read, and that of its optimizer slots.
struct VariableReport {
    std::string name;  // Without the layer's name.
    Shape shape;
    std::string stored;
    std::string read;
    std::string slots;  // Empty for a variable that is not trained.
};

/// One layer's row in the model summary: its policy, output, casts and variables.
struct LayerReport {
    std::string name;
    std::string className;
    /// The policy, with _infer resolved. Empty for an input, and for a layer that could not be lowered.
    std::optional<Policy> policy{};
    Shape output{};  // The shape from the layer's first call, with the batch axis.
    std::string outputDtype{};
    /// The dtypes that its inputs are cast from.
    std::vector<std::string> casts{};
    std::vector<VariableReport> variables{};
};

/// Returns a report for each of the graph's layers, in order. `model` is `graph`, lowered.
std::vector<LayerReport> reportLayers(const Graph& graph, const LoweredModel& model);

}  // namespace mantissa
