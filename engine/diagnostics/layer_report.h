#pragma once

#include "engine/model/lowering.h"

namespace mantissa {

struct VariableReport {
    std::string name;  // Within its layer.
    Shape shape;
    std::string stored;
    std::string read;
    std::string slots;  // Empty for one that is not trained.
};

/// What policies make of one layer.
struct LayerReport {
    std::string name;
    std::string className;
    /// With _infer settled. Empty for an input, and for a layer that could not be lowered.
    std::optional<Policy> policy{};
    Shape output{};  // Of its first call, with the batch.
    std::string outputDtype{};
    /// The dtypes that its inputs are cast from.
    std::vector<std::string> casts{};
    std::vector<VariableReport> variables{};
};

/// In the order of the graph's layers. `model` is `graph`, lowered.
std::vector<LayerReport> reportLayers(const Graph& graph, const LoweredModel& model);

}  // namespace mantissa
