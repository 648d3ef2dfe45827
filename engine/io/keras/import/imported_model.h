#pragma once

#include <set>

#include "engine/io/json.h"
#include "engine/io/keras/version.h"
#include "engine/model/graph.h"
#include "engine/numerics/policy.h"

namespace mantissa {

/// Ends the name of the nested model with which an export hands a mask on, where Keras would drop it.
inline constexpr std::string_view kKeepsMaskSuffix = "_keeps_mask";

/// Where a layer stood before the models around it were flattened.
struct KerasPlace {
    std::string weightGroup{};  // In model.weights.h5.
    std::string ownName{};
    std::string outerName{};         // That of the outermost model's layer that it is, or is in.
    std::vector<size_t> position{};  // In each model's list of layers, from the outermost in.
    /// Whether Keras 2 does not train it, whatever it says itself, since a model around it is frozen.
    bool frozenFromOutside = false;
};

struct KerasModel {
    Graph graph;
    LayerPolicies policies{};  // A layer that has none follows the global one.
    std::map<std::string, KerasPlace> places{};
    std::set<std::string> operations{};  // The layers that stand for keras.ops.
    /// What Mantissa does otherwise than the file says, and the layers that each concerns.
    std::map<std::string, std::vector<std::string>> notes{};
};

/// As a project file lists them, so that saving one changes no order of summation.
void listCallsByLayer(Graph& graph);

/// Reads a Sequential or Functional model's config, and flattens the models inside it. A layer that Mantissa lacks
/// stays, for lowering to refuse. Throws InputError.
KerasModel readKerasModel(const JsonPlace& model, KerasVersion version);

}  // namespace mantissa
