#include "engine/project/editing/graph_editor.h"

#include <algorithm>
#include <cctype>

#include "engine/io/array_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/project/project_file.h"
#include "engine/model/catalogue.h"
#include "engine/model/modules.h"
#include "engine/model/tied_weights.h"
#include "engine/model/traced_layers.h"
#include "engine/project/saved_optimizer_state.h"

namespace mantissa {
namespace {

/// Returns the class name in snake case: "MaxPooling2D" gives "max_pooling2d", and "ReLU" gives "relu".
std::string defaultLayerName(const std::string& className) {
    if (className == kInputClass) return "input";
    const auto isLower = [&](size_t i) {
        return i < className.size() && std::islower(static_cast<unsigned char>(className[i])) != 0;
    };
    std::string name;
    for (size_t i = 0; i < className.size(); ++i) {
        if (i > 0 && !isLower(i) && isLower(i - 1) && isLower(i + 1)) name += '_';
        name += static_cast<char>(std::tolower(static_cast<unsigned char>(className[i])));
    }
    return name;
}

template <class Visit>
void forEachSource(std::vector<Node>& nodes, const Visit& visit) {
    for (Node& node : nodes) {
        for (auto& entry : node.ports) std::ranges::for_each(entry.second, visit);
    }
}

template <class Mapped>
void renameKey(std::map<std::string, Mapped>& map, const std::string& from, const std::string& to) {
    if (auto entry = map.extract(from)) map[to] = std::move(entry.mapped());
}

void requireWithinNodeLimit(const Graph& graph, size_t more) {
    if (graph.nodes.size() + more > kMaxNodes)
        refuse("the model would be past the limit of {} layers and calls.", kMaxNodes);
}

void requireNoModules(const Graph& graph, const char* edit) {
    if (hasModules(graph))
        refuse("the layers of a PyTorch model cannot be {} here. Change its code, and export it again.", edit);
    if (hasTracedLayers(graph))
        refuse("the layers of a traced Keras model cannot be {} here. Change its code, and export it again.", edit);
}

int64_t countLayersInScope(const Graph& graph, const std::string& scope) {
    return std::ranges::count_if(graph.layers, [&](const Layer& layer) { return layer.name.starts_with(scope); });
}

/// Returns the name scope, with its slash, of the nested model that holds all of `part`, provided that `whole` has no
/// further layers in it. Otherwise the result is empty.
std::string scopeOfWholeNestedModel(const Graph& part, const Graph& whole) {
    const std::string first = part.layers.empty() ? "" : part.layers.front().name;
    for (size_t slash = first.find('/'); slash != std::string::npos; slash = first.find('/', slash + 1)) {
        const std::string scope = first.substr(0, slash + 1);
        if (countLayersInScope(part, scope) == std::ssize(part.layers) &&
            countLayersInScope(whole, scope) <= std::ssize(part.layers))
            return scope;
    }
    return {};
}

/// Returns the node's state outputs if it is an encoder (a recurrent layer that returns its states and no sequence),
/// and else none.
std::vector<Source> encoderStates(const Graph& graph, const std::string& node) {
    const Layer& layer = *graph.findLayer(graph.findNode(node)->layer);
    const ClassConfig inner = innermost(layer);
    if (!isRecurrent(layer.className) || !inner.isOn("return_state") || inner.isOn("return_sequences")) return {};
    std::vector<Source> states;
    for (size_t state = 1; state <= layerSpec(layer.className).stateCount(); ++state) states.push_back({node, state});
    return states;
}

NodeNames connectedNodes(const Graph& graph) {
    NodeNames connected;
    for (const Node& node : graph.nodes) {
        for (const Source& source : node.sources()) connected.insert({node.name, source.node});
    }
    return connected;
}

}  // namespace

std::string makeUniqueName(const std::string& wanted, char separator,
                           const std::function<bool(const std::string&)>& isTaken) {
    const size_t digits = wanted.find_last_not_of("0123456789");
    const bool numbered = digits != std::string::npos && digits + 1 < wanted.size() && wanted[digits] == separator;
    std::string name = wanted;
    for (int number = 2; isTaken(name); ++number)
        name = fmt::format("{}{}{}", numbered ? wanted.substr(0, digits) : wanted, separator, number);
    return name;
}

Node& GraphEditor::requireNode(const std::string& name) {
    Node* const node = graph_.findNode(name);
    if (node == nullptr) refuse("there is no layer '{}'.", name);
    return *node;
}

std::vector<Source>& GraphEditor::portOf(const Wire& wire) {
    auto& ports = requireNode(wire.node).ports;
    if (!ports.contains(wire.port) || wire.index >= ports[wire.port].size())
        refuse("'{}' has no such connection.", wire.node);
    return ports[wire.port];
}

Source GraphEditor::sourceOf(const Wire& wire) {
    return portOf(wire)[wire.index];
}

std::string GraphEditor::uniqueLayerName(const std::string& wanted) const {
    std::set<std::string_view> taken;
    for (const Layer& layer : graph_.layers) taken.insert(layer.name);
    for (const Node& node : graph_.nodes) taken.insert(node.name);
    return makeUniqueName(wanted, '_', [&](const std::string& name) { return taken.contains(name); });
}

bool GraphEditor::hasConsumers(const std::string& node) const {
    return std::ranges::any_of(
        graph_.nodes, [&](const Node& other) { return std::ranges::count(other.sources(), node, &Source::node) > 0; });
}

/// Whether the data is an .npz file. An output's name may then select its target array, so it must not change unasked.
bool GraphEditor::outputNamesSelectArrays() const {
    return namesArrayArchive(project_.data.path);
}

std::string GraphEditor::add(const std::string& className, const Config& config) {
    requireWithinNodeLimit(graph_, 1);
    Layer layer{uniqueLayerName(defaultLayerName(className)), className, config};
    layer.config.merge(layerSpec(className).initialConfig());
    return graph_.add(std::move(layer)).node;
}

std::string GraphEditor::addSharedCall(const std::string& node) {
    requireNoModules(graph_, "shared");
    requireWithinNodeLimit(graph_, 1);
    const std::string layer = requireNode(node).layer;
    if (graph_.findLayer(layer)->className == kInputClass)
        refuse("an input cannot be shared. Connect it to several layers instead.");
    size_t call = 1;
    while (graph_.findNode(callName(layer, call)) != nullptr) ++call;
    // A project file lists the calls of a layer together.
    const auto end = std::find_if(std::ranges::find(graph_.nodes, layer, &Node::layer), graph_.nodes.end(),
                                  [&](const Node& other) { return other.layer != layer; });
    return graph_.nodes.insert(end, {callName(layer, call), layer})->name;
}

void GraphEditor::remove(const NodeNames& nodes) {
    for (const std::string& name : nodes) {
        Node& node = requireNode(name);
        if (std::ranges::count(graph_.nodes, node.layer, &Node::layer) > 1) node.layer = uniqueLayerName("unshared");
        project_.removeLayer(std::string(node.layer));
    }
    std::set<std::string> sources;
    std::erase_if(graph_.outputs, [&](const Output& output) {
        const Node* const node = graph_.findNode(output.source.node);
        const bool moved = nodes.contains(output.name);
        return moved && (node == nullptr || node->ports.empty() || hasConsumers(node->name) ||
                         !sources.insert(node->name).second);
    });
    for (const Output& output : std::vector(graph_.outputs)) {
        if (nodes.contains(output.name)) moveOutput(output.source.node, output.source.node);
    }
    dropLossesWithoutOutput();
}

void GraphEditor::renameNode(const std::string& node, const std::string& name) {
    const auto follow = [&](Source& source) { source.node = source.node == node ? name : source.node; };
    forEachSource(graph_.nodes, follow);
    for (Output& output : graph_.outputs) follow(output.source);
    renameKey(project_.offsets, node, name);
    requireNode(node).name = name;
    const auto isOutput = [&](const std::string& each) {
        return std::ranges::count(graph_.outputs, each, &Output::name) > 0;
    };
    if (isOutput(node) && !isOutput(name) && !outputNamesSelectArrays()) renameOutput(node, name);
}

void GraphEditor::rename(const std::string& layer, const std::string& name) {
    if (name == layer) return;
    requireNoModules(graph_, "renamed");
    if (graph_.findLayer(layer) == nullptr) refuse("there is no layer '{}'.", layer);
    if (name.empty() || name.find('#') != std::string::npos) refuse("a layer needs a name, without a #.");
    if (uniqueLayerName(name) != name) refuse("another layer is called '{}'.", name);
    for (size_t call = 0; Node & node : graph_.nodes) {
        if (node.layer != layer) continue;
        node.layer = name;
        while (graph_.findNode(callName(name, call)) != nullptr) ++call;
        renameNode(std::string(node.name), callName(name, call));
    }
    for (Variant& variant : project_.variants) renameKey(variant.policies.overrides, layer, name);
    project_.renameWeights(layer, name);
    for (Layer& each : graph_.layers)
        retie(each, [&](const std::string& owner) { return owner == layer ? name : owner; });
    graph_.findLayer(layer)->name = name;
}

void GraphEditor::requireNoCycle(const Source& from, const std::string& node) const {
    if (graph_.findNode(from.node) == nullptr) refuse("there is no layer '{}'.", from.node);
    const std::vector<std::vector<size_t>> consumers = graph_.consumers();
    std::vector<bool> seen(consumers.size());
    for (std::vector<size_t> stack{static_cast<size_t>(graph_.findNode(node) - graph_.nodes.data())}; !stack.empty();) {
        const size_t next = stack.back();
        stack.pop_back();
        if (graph_.nodes[next].name == from.node)
            refuse("that would make a loop, since '{}' depends on '{}'.", from.node, node);
        if (!seen[next]) stack.insert(stack.end(), consumers[next].begin(), consumers[next].end());
        seen[next] = true;
    }
}

void GraphEditor::connect(const Source& from, const std::string& node) {
    const LayerSpec& spec = layerSpec(graph_.findLayer(requireNode(node).layer)->className);
    if (spec.ports.empty()) {
        refuse("'{}' is {}, so nothing can feed it.", node,
               spec.className == kInputClass ? "an input of the model" : "a " + spec.className);
    }
    requireNoCycle(from, node);
    const bool wasEnd = !hasConsumers(from.node);
    std::vector<Source>& sources = requireNode(node).ports[spec.ports.front().name];
    const bool takesStates = !sources.empty() && spec.hasPort(kStatePort);
    if (const std::vector<Source> states = takesStates ? encoderStates(graph_, from.node) : std::vector<Source>{};
        !states.empty()) {
        requireNode(node).ports[kStatePort] = states;
    } else {
        if (sources.size() >= spec.ports.front().maxConnections) sources.pop_back();
        sources.push_back(from);
    }

    const std::vector<std::vector<size_t>> consumers = graph_.consumers();
    size_t end = graph_.findNode(node) - graph_.nodes.data();
    for (size_t steps = 0; !consumers[end].empty() && steps < consumers.size(); ++steps) end = consumers[end].front();
    const std::string last = graph_.nodes[end].name;
    if (wasEnd) moveOutput(from.node, last);
    if (graph_.outputs.empty()) setOutput(last, true);
}

void GraphEditor::setPortInput(const Wire& wire, const Source& from) {
    std::vector<Source>& sources = requireNode(wire.node).ports[wire.port];
    requireNoCycle(from, wire.node);
    (wire.index < sources.size() ? sources[wire.index] : sources.emplace_back()) = from;
}

void GraphEditor::disconnect(const Wire& wire) {
    std::vector<Source>& sources = portOf(wire);
    sources.erase(sources.begin() + static_cast<int64_t>(wire.index));
    if (sources.empty()) requireNode(wire.node).ports.erase(wire.port);
}

void GraphEditor::changeSource(const Wire& wire, const Source& from) {
    Source& source = portOf(wire)[wire.index];
    requireNoCycle(from, wire.node);
    source = from;
}

void GraphEditor::insertOn(const Wire& wire, const std::string& node) {
    const Source from = sourceOf(wire);
    connect(from, node);
    changeSource(wire, {node});
    // connect() makes the end of a chain the output of a model that has none, but the node was that end only for a
    // moment.
    if (graph_.outputs.size() == 1 && graph_.outputs[0].source.node == node) setOutput(node, false);
    reorderAfter(from.node, node);
}

void GraphEditor::insertAfter(const std::string& earlier, const std::string& node) {
    if (hasConsumers(node)) refuse("'{}' is connected already.", node);
    const bool hadOutputs = !graph_.outputs.empty();
    connect({earlier}, node);
    for (Node& consumer : graph_.nodes) {
        if (consumer.name == node) continue;
        for (auto& entry : consumer.ports) std::ranges::replace(entry.second, Source{earlier}, Source{node});
    }
    if (!hadOutputs && hasConsumers(node)) setOutput(node, false);
    reorderAfter(earlier, node);
}

/// Moves the node's layer after that of `earlier`, so that tables and files list layers in the order in which they run.
void GraphEditor::reorderAfter(const std::string& earlier, const std::string& node) {
    const std::string layer = requireNode(node).layer;
    const auto moved = std::ranges::find(graph_.layers, layer, &Layer::name),
               before = std::ranges::find(graph_.layers, requireNode(earlier).layer, &Layer::name);
    if (moved <= before) return;
    std::rotate(before + 1, moved, moved + 1);
    std::map<std::string_view, size_t> positions;
    for (const Layer& each : graph_.layers) positions.emplace(each.name, positions.size());
    std::ranges::stable_sort(graph_.nodes, {}, [&](const Node& each) { return positions.at(each.layer); });
}

/// Moves the output at node `from`, if there is one, to node `to`. An output that was named after its node is renamed.
void GraphEditor::moveOutput(const std::string& from, const std::string& to) {
    const auto outputAt = [&](const std::string& node) {
        return std::ranges::find_if(graph_.outputs, [&](const Output& output) { return output.source.node == node; });
    };
    const auto moved = outputAt(from);
    if (moved == graph_.outputs.end()) return;
    if (from != to && outputAt(to) != graph_.outputs.end()) return setOutput(from, false);
    const bool namedAfterLayer = moved->name == from || from == to;
    moved->source = {to};
    if (namedAfterLayer && !outputNamesSelectArrays() && std::ranges::count(graph_.outputs, to, &Output::name) == 0)
        renameOutput(std::string(moved->name), to);
}

void GraphEditor::setOutput(const std::string& node, bool isOutput) {
    const auto isAtNode = [&](const Output& output) { return output.source.node == node; };
    if (!isOutput) {
        std::erase_if(graph_.outputs, isAtNode);
        return dropLossesWithoutOutput();
    }
    if (std::ranges::any_of(graph_.outputs, isAtNode)) return;
    const std::string name = makeUniqueName(requireNode(node).name, '_', [&](const std::string& each) {
        return std::ranges::count(graph_.outputs, each, &Output::name) > 0;
    });
    dropLossesWithoutOutput();
    graph_.outputs.push_back({name, {node}});
    project_.training.losses.push_back({name, loss_});
}

void GraphEditor::renameOutput(const std::string& output, const std::string& name) {
    if (name == output) return;
    if (name.empty() || std::ranges::count(graph_.outputs, name, &Output::name) > 0)
        refuse("each output needs a name of its own.");
    for (Output& each : graph_.outputs) each.name = each.name == output ? name : each.name;
    for (OutputLoss& term : project_.training.losses) term.output = term.output == output ? name : term.output;
}

void GraphEditor::dropLossesWithoutOutput() {
    std::erase_if(project_.training.losses, [&](const OutputLoss& term) {
        return std::ranges::count(graph_.outputs, term.output, &Output::name) == 0;
    });
}

std::string GraphEditor::uniqueScope(const std::string& wanted) const {
    return makeUniqueName(wanted, '_',
                          [&](const std::string& name) { return countLayersInScope(graph_, name + '/') > 0; }) +
           '/';
}

NodeNames GraphEditor::paste(const Project& part, bool keepInputs) {
    requireNoModules(part.graph, "copied");
    requireWithinNodeLimit(graph_, std::max(part.graph.nodes.size(), part.graph.layers.size()));
    // A copy of a whole nested model is another nested model.
    const std::string oldScope = scopeOfWholeNestedModel(part.graph, graph_);
    const std::string scope = oldScope.empty() ? "" : uniqueScope(oldScope.substr(0, oldScope.size() - 1));
    std::map<std::string, std::string> renamed, copies;  // By node, and by layer.
    std::vector<Node> added;
    for (const Layer& original : part.graph.layers) {
        const std::string name = uniqueLayerName(
            scope + original.name.substr(oldScope.size(), original.name.find('#', oldScope.size()) - oldScope.size()));
        graph_.layers.emplace_back(original).name = copies[original.name] = name;
        for (Variant& variant : project_.variants) {
            const auto same = std::ranges::find(part.variants, variant.name, &Variant::name);
            if (same != part.variants.end() && same->policies.overrides.contains(original.name))
                variant.policies.overrides[name] = same->policies.of(original.name);
        }
        for (size_t call = 0; const Node& node : part.graph.nodes) {
            if (node.layer != original.name) continue;
            while (graph_.findNode(callName(name, call)) != nullptr) ++call;
            added.push_back({renamed[node.name] = callName(name, call++), name, node.ports, node.training, node.flags});
        }
    }
    for (Layer& copy : std::span(graph_.layers).last(part.graph.layers.size()))
        retie(copy, [&](const std::string& owner) { return copies.contains(owner) ? copies[owner] : owner; });
    NodeNames names;
    for (Node& node : added) {
        for (auto& entry : node.ports) {
            std::erase_if(entry.second,
                          [&](const Source& source) { return !renamed.contains(source.node) && !keepInputs; });
            for (Source& source : entry.second)
                source.node = renamed.contains(source.node) ? renamed[source.node] : source.node;
        }
        std::erase_if(node.ports, [](const auto& entry) { return entry.second.empty(); });
        names.insert(graph_.nodes.emplace_back(std::move(node)).name);
    }
    return names;
}

Project extractSubgraph(const Project& project, const NodeNames& nodes) {
    Project part{.variants = project.variants};
    std::set<std::string> layers;
    for (const Node& node : project.graph.nodes) {
        if (nodes.contains(node.name)) layers.insert(part.graph.nodes.emplace_back(node).layer);
    }
    std::ranges::copy_if(project.graph.layers, std::back_inserter(part.graph.layers),
                         [&](const Layer& layer) { return layers.contains(layer.name); });
    for (Variant& variant : part.variants)
        std::erase_if(variant.policies.overrides, [&](const auto& entry) { return !layers.contains(entry.first); });
    return part;
}

void reconcileAfterEdit(const Project& before, Project& after) {
    if (before.optimizerState == after.optimizerState)
        dropStateOfOtherOptimizer(after, before.training.optimizer.className);
    if (before.graph == after.graph) return;
    after.dropMismatchedWeights();
    const NodeNames wasConnected = connectedNodes(before.graph), isConnected = connectedNodes(after.graph);
    // The first connection moves the first layer to the origin. Shift the layers that are still unconnected by as much,
    // so that they keep their distance from it.
    const auto first =
        std::ranges::find_if(before.graph.nodes, [&](const Node& node) { return isConnected.contains(node.name); });
    if (wasConnected.empty() && first != before.graph.nodes.end() && before.offsets.contains(first->name)) {
        const NodeOffset by = before.offsets.at(first->name);
        for (auto& [node, offset] : after.offsets) {
            if (!isConnected.contains(node))
                offset = {std::clamp(offset.x - by.x, -kMaxNodeOffset, kMaxNodeOffset),
                          std::clamp(offset.y - by.y, -kMaxNodeOffset, kMaxNodeOffset)};
        }
    }
    std::erase_if(after.offsets, [&](const auto& entry) {
        const std::string& node = entry.first;
        return after.graph.findNode(node) == nullptr ||
               (before.graph.findNode(node) != nullptr && wasConnected.contains(node) != isConnected.contains(node));
    });
}

}  // namespace mantissa
