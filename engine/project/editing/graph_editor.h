#pragma once

#include <set>

#include "engine/project/project.h"

namespace mantissa {

/// One connection: where it ends says which it is.
struct Wire {
    std::string node;
    std::string port = kMainPort;
    size_t index = 0;

    auto operator<=>(const Wire&) const = default;
};

using NodeNames = std::set<std::string>;

/// Changes a project's graph, and keeps all that refers to it in step: outputs and their losses, policies, weights and
/// offsets. An output stays at the end of its chain as that grows. A function that cannot do as it is asked throws an
/// InputError, and may then have done a part.
class GraphEditor {
public:
    /// `loss` goes to each new output.
    explicit GraphEditor(Project& project, Configured loss = {"SparseCategoricalCrossentropy", {{"from_logits", true}}})
        : project_(project), graph_(project.graph), loss_(std::move(loss)) {}

    /// An unconnected layer with its class's initial settings, under `config`. Returns its name.
    std::string add(const std::string& className, const Config& config = {});
    /// Another call of a node's layer, unconnected, which shares its weights.
    std::string callAgain(const std::string& node);
    /// What each fed takes its first input instead.
    void remove(const NodeNames& nodes);
    void rename(const std::string& layer, const std::string& name);

    /// A node that has all the inputs that it can take gives up its last. But a recurrent layer that has its input
    /// takes the states of an encoder, which gives no sequence, for its first.
    void connect(const Source& from, const std::string& node);
    /// Sets one input of any port, or adds it as the port's next.
    void plug(const Wire& wire, const Source& from);
    void disconnect(const Wire& wire);
    void changeSource(const Wire& wire, const Source& from);
    /// For a node that nothing feeds.
    void insertOn(const Wire& wire, const std::string& node);
    void insertAfter(const std::string& earlier, const std::string& node);

    void setOutput(const std::string& node, bool isOutput);
    void renameOutput(const std::string& output, const std::string& name);

    /// Adds the layers of `part` under free names, with their policies by variant name. Connections from outside `part`
    /// are kept only if asked for. Returns the new nodes.
    NodeNames paste(const Project& part, bool keepInputs);

    Source sourceOf(const Wire& wire);
    /// For a new nested model, with its slash.
    std::string freeFolder(const std::string& wanted) const;

private:
    Node& nodeCalled(const std::string& name);
    std::vector<Source>& portOf(const Wire& wire);
    std::string freeName(const std::string& wanted) const;
    bool feedsAnything(const std::string& node) const;
    bool namesArrays() const;
    void requireNoLoop(const Source& from, const std::string& node) const;
    void renameNode(const std::string& node, const std::string& name);
    void listAfter(const std::string& earlier, const std::string& node);
    void passOutputsOn(const std::string& from, const std::string& to);
    void tidyOutputs();

    Project& project_;
    Graph& graph_;
    Configured loss_;
};

/// The nodes and their layers and policies, as a project of their own. Its connections may lead outside it.
Project partOf(const Project& project, const NodeNames& nodes);

/// To follow any edit: forgets weights that no longer fit, and lets a node that has gained its first connection or lost
/// its last go to its automatic place.
void settleEdit(const Project& before, Project& after);

/// `wanted`, or else that with the lowest number after it for which `isTaken` says no.
std::string freeNameLike(const std::string& wanted, char joiner,
                         const std::function<bool(const std::string&)>& isTaken);

}  // namespace mantissa
