#pragma once

// A model as a graph of layers and their calls, as in Keras's Functional API.

#include <memory>
#include <optional>
#include <set>

#include "engine/model/config_value.h"

namespace mantissa {

inline constexpr size_t kMaxNodes = 10'000;

/// A layer as Keras has it: a config, variables and (through its name) a policy, shared by all the nodes that call it.
/// A layer of a nested model has a path for a name, such as "base/conv1".
struct Layer {
    std::string name;
    std::string className;
    Config config{};
    bool trainable = true;
    /// The dtype that each input must have before it is cast: a format's name, or "integer". Empty accepts any.
    std::string inputDtype{};

    bool operator==(const Layer&) const = default;
};

/// One output of one node.
struct Source {
    std::string node;
    size_t output = 0;

    bool operator==(const Source&) const = default;
};

inline constexpr const char* kMainPort = "inputs";

struct ModuleCode;

/// A PyTorch module's operations, which all copies of a graph share. It compares by value. See modules.h.
struct SharedCode : std::shared_ptr<const ModuleCode> {
    bool operator==(const SharedCode& other) const;
};

/// One call of a layer.
struct Node {
    std::string name;
    std::string layer;
    std::map<std::string, std::vector<Source>> ports{};
    std::optional<bool> training{};  // Keras's training= argument: if set, it overrides the model's mode.
    /// The flags of the layer that this call sets for itself, such as "reverse". See kCallFlags.
    std::map<std::string, bool> flags{};
    SharedCode code{};  // Null unless the layer is a Module.

    /// Returns the config of the node's layer, with this call's flags.
    Config configOf(const Layer& called) const;
    /// Returns the sources of all ports, in order of port name.
    std::vector<Source> sources() const;

    bool operator==(const Node&) const = default;
};

/// A named output of the model.
struct Output {
    std::string name;
    Source source;
    /// False only for one that is added to look inside the model.
    bool hasBatchAxis = true;

    bool operator==(const Output&) const = default;
};

/// A model's topology and settings, as a plain value. It may be invalid or half built; lower() diagnoses that.
struct Graph {
    std::string name;
    std::vector<Layer> layers{};
    std::vector<Node> nodes{};
    std::vector<Output> outputs{};

    /// Adds a layer and one call of it, which takes the layer's name.
    Source add(Layer layer, std::vector<Source> inputs = {});
    /// Removes a layer and its calls. Each consumer of a removed call is rewired to that call's first input, or
    /// disconnected if the call had none.
    void remove(const std::string& layerName);
    /// These return null if there is no layer or node of that name.
    const Layer* findLayer(const std::string& layerName) const;
    Layer* findLayer(const std::string& layerName);
    const Node* findNode(const std::string& nodeName) const;
    Node* findNode(const std::string& nodeName);

    /// Returns, for each node, the indices of the nodes that consume it, one entry for each connection.
    std::vector<std::vector<size_t>> consumers() const;
    /// Returns node indices in topological order (Kahn's algorithm), with ties in listed order. Nodes in a cycle, or
    /// downstream of one, are left out.
    std::vector<size_t> topologicalOrder() const;
    /// Returns the named nodes, and every node that they depend on.
    std::set<std::string> withAncestors(std::set<std::string> nodeNames) const;

    bool operator==(const Graph&) const = default;
};

/// Returns the name of a layer's call: the layer's own for the first, then "dense#2" and so on.
std::string callName(const std::string& layer, size_t call);

}  // namespace mantissa
