#pragma once

#include <functional>
#include <set>

#include "engine/project/project.h"

namespace mantissa {

/// One connection, identified by its destination: a node, a port, and an index within the port.
struct Wire {
    std::string node;
    std::string port = kMainPort;
    size_t index = 0;

    auto operator<=>(const Wire&) const = default;
};

using NodeNames = std::set<std::string>;

/// Edits a project's graph, and keeps all that refers to the graph consistent: outputs and their losses, policies,
/// weights and offsets. An output moves to the end of its chain as the chain grows. A method that fails throws an
/// InputError, and may leave its edit half done.
class GraphEditor {
public:
    /// `loss` is given to each new output.
    explicit GraphEditor(Project& project,
                         ClassConfig loss = {"SparseCategoricalCrossentropy", {{"from_logits", true}}})
        : project_(project), graph_(project.graph), loss_(std::move(loss)) {}

    /// Adds an unconnected layer, with its class's initial settings overridden by `config`. Returns its name.
    std::string add(const std::string& className, const Config& config = {});
    /// Adds an unconnected call of a node's layer, which shares the layer's weights. Returns the new node's name.
    std::string addSharedCall(const std::string& node);
    /// Removes the nodes. Each consumer is rewired to the removed node's first input.
    void remove(const NodeNames& nodes);
    void rename(const std::string& layer, const std::string& name);

    /// Adds an input to `node`, replacing the last one if the port is full. As an exception, a recurrent layer that
    /// already has its input, when connected to an encoder that returns states and no sequence, takes those as its
    /// initial states.
    void connect(const Source& from, const std::string& node);
    /// Sets one input of any port, or adds it as the port's next.
    void setPortInput(const Wire& wire, const Source& from);
    void disconnect(const Wire& wire);
    void changeSource(const Wire& wire, const Source& from);
    /// These two splice in a node that has no inputs yet: on one wire, or between `earlier` and all its consumers.
    void insertOn(const Wire& wire, const std::string& node);
    void insertAfter(const std::string& earlier, const std::string& node);

    void setOutput(const std::string& node, bool isOutput);
    void renameOutput(const std::string& output, const std::string& name);

    /// Adds the layers of `part` under free names, with their policies by variant name. Connections from outside `part`
    /// are kept only if asked for. Returns the new nodes.
    NodeNames paste(const Project& part, bool keepInputs);

    Source sourceOf(const Wire& wire);
    /// Returns an unused name scope for a new nested model, with its trailing slash.
    std::string uniqueScope(const std::string& wanted) const;

private:
    Node& requireNode(const std::string& name);
    std::vector<Source>& portOf(const Wire& wire);
    std::string uniqueLayerName(const std::string& wanted) const;
    bool hasConsumers(const std::string& node) const;
    bool outputNamesSelectArrays() const;
    void requireNoCycle(const Source& from, const std::string& node) const;
    void renameNode(const std::string& node, const std::string& name);
    void reorderAfter(const std::string& earlier, const std::string& node);
    void moveOutput(const std::string& from, const std::string& to);
    void dropLossesWithoutOutput();

    Project& project_;
    Graph& graph_;
    ClassConfig loss_;
};

/// Returns the nodes, with their layers and policies, as a project of their own. Connections may refer to nodes outside
/// the result.
Project extractSubgraph(const Project& project, const NodeNames& nodes);

/// Call this after any edit. It drops weights and optimizer state that no longer fit, and returns a node that has
/// gained its first connection or lost its last to its automatic position.
void reconcileAfterEdit(const Project& before, Project& after);

/// Returns `wanted` if that is not taken, or else with `separator` and the lowest free number after it: "dense_2".
std::string makeUniqueName(const std::string& wanted, char separator,
                           const std::function<bool(const std::string&)>& isTaken);

}  // namespace mantissa
