#pragma once

#include <set>

#include "engine/io/json.h"
#include "engine/io/keras/conversion_notes.h"
#include "engine/io/keras/import/model_file.h"
#include "engine/io/keras/version.h"
#include "engine/model/graph.h"
#include "engine/numerics/policy.h"

namespace mantissa {

/// Where a layer was in the Keras model, before the nested models around it were flattened.
struct LayerOrigin {
    std::string weightGroup{};  // The layer's group in model.weights.h5.
    std::string ownName{};      // The layer's name within its own model.
    /// The name of the outermost model's layer that is this layer, or contains it.
    std::string outerName{};
    /// The layer's index in each model's list of layers, from the outermost model inwards.
    std::vector<size_t> position{};
    /// Whether an enclosing model is frozen. Keras 2 then does not train the layer, whatever its own flag says.
    bool frozenFromOutside = false;
};

/// A Keras model's config as one flat graph, before its weights and compile settings are read.
struct KerasModel {
    Graph graph;
    LayerPolicies policies{};                      // A layer that has none follows the global policy.
    std::map<std::string, LayerOrigin> origins{};  // By layer name.
    std::set<std::string> operations{};            // The names of the layers that stand for keras.ops calls.
    ConversionNotes notes{};
};

/// Reads a Sequential or Functional model's config, and flattens the models inside it. An unsupported layer stays in
/// the graph, for lowering to refuse. Throws InputError.
KerasModel readKerasModel(const KerasFile& saved);

/// Groups the nodes by layer, as a project file lists them. Saving the project then changes no order of summation.
void listCallsByLayer(Graph& graph);

/// Removes the keras.ops calls that neither an output nor a layer depends on.
void dropUnusedOperations(KerasModel& model);

}  // namespace mantissa
