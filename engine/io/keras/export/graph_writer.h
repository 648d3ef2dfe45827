#pragma once

#include "engine/io/keras/conversion_notes.h"
#include "engine/io/keras/export/weight_paths.h"
#include "engine/project/project.h"

namespace mantissa {

struct ExportedGraph {
    Config model;  // The content of config.json.
    WeightPaths variables;
    std::map<std::string, Array> constants;  // The other datasets that Keras loads, by path.
};

/// Writes the project's graph as one flat Functional model. `model` is the graph's lowering under `policies`, and has
/// no diagnostics. Throws InputError.
ExportedGraph exportGraph(const Project& project, const Policies& policies, const LoweredModel& model,
                          ConversionNotes& notes);

}  // namespace mantissa
