#pragma once

#include <optional>
#include <set>

#include "engine/model/value.h"

namespace mantissa {

inline constexpr size_t kMaxNodes = 10'000;

/// What its calls share: config, variables and, through its name, a policy. A layer of a nested model has a path for
/// a name, such as "base/conv1".
struct Layer {
    std::string name;
    std::string className;
    Config config{};
    bool trainable = true;
    /// A format's name, or "integer": what each input must be before it is cast. Empty if any will do.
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

/// One call of a layer.
struct Node {
    std::string name;
    std::string layer;
    std::map<std::string, std::vector<Source>> ports{};
    std::optional<bool> training{};  // Set where the call behaves one way whatever the model is doing.

    /// Of every port.
    std::vector<Source> sources() const;

    bool operator==(const Node&) const = default;
};

struct Output {
    std::string name;
    Source source;

    bool operator==(const Output&) const = default;
};

/// A model as a value. It may be wrong or half built; lowering it finds out.
struct Graph {
    std::string name;
    std::vector<Layer> layers{};
    std::vector<Node> nodes{};
    std::vector<Output> outputs{};

    /// Adds a layer and one call of it, which takes the layer's name.
    Source add(Layer layer, std::vector<Source> inputs = {});
    /// Removes a layer and its calls. What a call fed takes that call's first input, or is disconnected if it had none.
    void remove(const std::string& layerName);
    /// Null if there is none.
    const Layer* findLayer(const std::string& layerName) const;
    Layer* findLayer(const std::string& layerName);
    const Node* findNode(const std::string& nodeName) const;
    Node* findNode(const std::string& nodeName);

    /// By node, the indices of the nodes that it feeds: one for each connection.
    std::vector<std::vector<size_t>> readers() const;
    /// Each node after those that feed it, and otherwise as listed. Nodes in or behind a loop are left out.
    std::vector<size_t> order() const;
    /// The named nodes, and every node that they depend on.
    std::set<std::string> withAncestors(std::set<std::string> nodeNames) const;

    bool operator==(const Graph&) const = default;
};

/// The name of a layer's call: the layer's own for the first, then "dense#2" and so on.
std::string callName(const std::string& layer, size_t call);

}  // namespace mantissa
