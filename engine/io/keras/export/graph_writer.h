#pragma once

#include "engine/io/keras/export/layer_config.h"
#include "engine/project/project.h"

namespace mantissa {

struct ExportedGraph {
    Config model;
    /// In Keras's order, each with its dataset in model.weights.h5.
    std::vector<std::pair<const Variable*, std::string>> variables;
};

/// What each layer is called in Keras, which allows no slash: the last part of its path where that is its alone.
std::map<std::string, std::string> exportedNames(const Graph& graph);

/// As one flat Functional model. `model` is the graph's sound lowering under `policies`. Throws InputError.
ExportedGraph exportGraph(const Project& project, const Policies& policies, const LoweredModel& model,
                          ExportNotes& notes);

}  // namespace mantissa
