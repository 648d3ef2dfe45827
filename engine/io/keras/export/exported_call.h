#pragma once

#include "engine/io/keras/export/tensor_map.h"
#include "engine/model/catalogue.h"

namespace mantissa {

/// One node of the graph that is being exported, with its layer's catalogue row and settings.
struct ExportedCall {
    /// `model` is the lowering of `graph` under `policies`.
    ExportedCall(const Node& graphNode, const Graph& graph, const Policies& policies, const LoweredModel& model,
                 const TensorMap& tensors);

    /// Returns the sources that are connected to a port, if any.
    std::vector<Source> wired(const std::string& port) const {
        return node.ports.contains(port) ? node.ports.at(port) : std::vector<Source>{};
    }
    bool is(std::string_view className) const { return spec.className == className; }
    /// Returns true for the recurrent layers and Bidirectional.
    bool takesStates() const { return spec.hasPort(kStatePort); }
    /// Returns the flag's value or its default, or false if the class has no such flag.
    bool flag(const char* key) const {
        return node.flags.contains(key) ? node.flags.at(key) : spec.hasField(key) && settings.flag(key);
    }

    const Node& node;
    const Layer& layer;
    const LayerSpec& spec;
    Settings settings;
    std::vector<Source> inputs;  // The sources of the main port.
    /// Whether this is a merging layer that uses its inputs' masks. Keras has no argument for them, so they must be
    /// attached to the input tensors.
    bool readsAttachedMasks;
    /// Whether the call is written as a keras.ops function and not as a layer.
    bool isOperation;
};

}  // namespace mantissa
