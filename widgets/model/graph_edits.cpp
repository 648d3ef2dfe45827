#include "widgets/model/graph_edits.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QMimeData>
#include <algorithm>
#include <span>

#include "engine/data/starter_model.h"
#include "engine/io/project/project_json.h"
#include "engine/model/catalogue.h"
#include "engine/model/modules.h"
#include "engine/project/editing/block_finder.h"
#include "engine/project/editing/palette_blocks.h"
#include "widgets/model/policy_menu.h"

namespace mantissa {
namespace {

constexpr const char* kLayersMimeType = "application/x-mantissa-layers";

Config startingConfig(const std::string& className, const DataSummary* dataSummary) {
    if (className != kInputClass || dataSummary == nullptr || !dataSummary->problem.empty()) return {};
    if (isForText(dataSummary->task)) return {{"batch_shape", batchShapeOf({kDynamicSize})}, {"dtype", "int32"}};
    return {{"batch_shape", batchShapeOf(dataSummary->sample)}};
}

bool takesPolicy(const Graph& graph, const std::string& layer) {
    return graph.findLayer(layer)->className != kInputClass;
}

/// Sets a policy. A variant that is named after its global policy takes the new policy's name, unless another variant
/// has that name.
void setPolicy(Project& project, size_t index, const std::string& layer, const std::optional<Policy>& policy) {
    Variant& variant = project.variants.at(index);
    const Policy before = variant.policies.global;
    variant.policies.set(layer, policy);
    const std::string after = variant.policies.global.name();
    const bool wasNamedAfterIt = variant.name == before.name() || "mixed_" + variant.name == before.name();
    if (wasNamedAfterIt && after != before.name() && std::ranges::count(project.variants, after, &Variant::name) == 0)
        variant.name = after;
}

}  // namespace

GraphEditor graphEditorFor(Project& project, const DataSummary* dataSummary) {
    return dataSummary != nullptr && dataSummary->problem.empty() ? GraphEditor(project, suggestedLoss(*dataSummary))
                                                                  : GraphEditor(project);
}

void GraphEdits::requestEdit(const QString& description,
                             const std::function<NodeNames(GraphEditor&, Project&)>& work) const {
    std::optional<NodeNames> made;
    Q_EMIT editor_.editRequested({description, [&](Project& edited) {
                                      GraphEditor graph = graphEditorFor(edited, editor_.dataSummary());
                                      made = work(graph, edited);
                                  }});
    if (made) editor_.select(*made);
}

void GraphEdits::add(const std::string& className, const Placement& placement) const {
    const PaletteBlock* const block = findPaletteBlock(className);
    const std::string firstClass = block != nullptr ? "Identity" : className;
    requestEdit(tr("Add %1").arg(className.c_str()), [&](GraphEditor& graph, Project& edited) {
        const std::string node = graph.add(firstClass, startingConfig(firstClass, editor_.dataSummary()));
        if (placement.at) edited.offsets[node] = *placement.at;
        if (isSourceClass(className)) return NodeNames{node};
        if (placement.on) graph.insertOn(*placement.on, node);
        if (placement.after) graph.insertAfter(*placement.after, node);
        if (placement.fedBy.size() > layerSpec(firstClass).ports.front().maxConnections)
            refuse("{} cannot take {} inputs. Select one layer, or add a merging layer.", className,
                   placement.fedBy.size());
        for (const std::string& source : placement.fedBy) graph.connect({source}, node);
        if (block == nullptr) return NodeNames{node};
        NodeNames grown = block->expand(edited, graph, node);
        Q_EMIT editor_.foldRequested(enclosingBlockName(*grown.begin()));
        return grown;
    });
}

void GraphEdits::addAtSelection(const std::string& className, bool branches) const {
    const Graph& graph = editor_.project().graph;
    std::vector<std::string> nodes;
    for (const Node& node : graph.nodes) {
        if (editor_.selection().contains(node.name)) nodes.push_back(node.name);
    }
    if (editor_.selectedWire()) return add(className, {.on = editor_.selectedWire()});
    if (nodes.empty() && !graph.nodes.empty())
        nodes = {graph.outputs.empty() ? graph.nodes.back().name : graph.outputs.back().source.node};
    // A whole nested model counts as its last layer.
    for (const Block& block : nodes.size() > 1 ? std::span(editor_.blocks()) : std::span<const Block>()) {
        const auto isSelected = [&](size_t node) { return editor_.selection().contains(graph.nodes[node].name); };
        if (block.nodes.size() == nodes.size() && block.name == enclosingBlockName(nodes.front()) &&
            std::ranges::all_of(block.nodes, isSelected))
            nodes = {graph.nodes[block.nodes.back()].name};
    }
    add(className, nodes.size() == 1 && !branches ? Placement{.after = nodes.front()} : Placement{.fedBy = nodes});
}

void GraphEdits::insert(const std::string& node, const Wire& wire) const {
    requestEdit(tr("Insert"),
                [&](GraphEditor& graph, Project&) { return graph.insertOn(wire, node), NodeNames{node}; });
}

void GraphEdits::connect(const std::string& from, const std::string& to) const {
    requestEdit(tr("Connect"), [&](GraphEditor& graph, Project&) { return graph.connect({from}, to), NodeNames{to}; });
}

void GraphEdits::changeSource(const Wire& wire, const std::string& from) const {
    requestEdit(tr("Reconnect"), [&](GraphEditor& graph, Project&) {
        if (graph.sourceOf(wire).node != from) graph.changeSource(wire, {from});
        return NodeNames{wire.node};
    });
}

void GraphEdits::changeTarget(const Wire& wire, const std::optional<std::string>& to) const {
    if (to == wire.node) return;
    requestEdit(to ? tr("Reconnect") : tr("Disconnect"), [&](GraphEditor& graph, Project&) {
        if (to) graph.connect(graph.sourceOf(wire), *to);
        graph.disconnect(wire);
        return NodeNames{to.value_or(wire.node)};
    });
}

void GraphEdits::rename(const std::string& layer, const std::string& name) const {
    requestEdit(tr("Rename"), [&](GraphEditor& graph, Project& edited) {
        graph.rename(layer, name);
        return NodeNames{std::ranges::find(edited.graph.nodes, name, &Node::layer)->name};
    });
}

void GraphEdits::remove() const {
    if (const std::optional<Wire> wire = editor_.selectedWire()) return changeTarget(*wire, std::nullopt);
    requestEdit(tr("Delete"),
                [&](GraphEditor& graph, Project&) { return graph.remove(editor_.selection()), NodeNames{}; });
}

void GraphEdits::disconnectInputs() const {
    requestEdit(tr("Disconnect"), [&](GraphEditor&, Project& edited) {
        for (const std::string& node : editor_.selection()) edited.graph.findNode(node)->ports.clear();
        return editor_.selection();
    });
}

void GraphEdits::duplicate() const {
    requestEdit(tr("Duplicate"), [&](GraphEditor& graph, Project& edited) {
        return graph.paste(extractSubgraph(edited, editor_.selection()), true);
    });
}

void GraphEdits::share() const {
    requestEdit(tr("Share"), [&](GraphEditor& graph, Project&) {
        NodeNames calls;
        for (const std::string& node : editor_.selection()) calls.insert(graph.addSharedCall(node));
        return calls;
    });
}

void GraphEdits::copy() const {
    Project part = extractSubgraph(editor_.project(), editor_.selection());
    Project closed{.variants = part.variants};
    GraphEditor(closed).paste(part, false);
    auto* data = new QMimeData;
    data->setData(kLayersMimeType, QByteArray::fromStdString(projectJson(closed, {})));
    QGuiApplication::clipboard()->setMimeData(data);
}

void GraphEdits::paste() const {
    requestEdit(tr("Paste"), [&](GraphEditor& graph, Project&) {
        const QMimeData* data = QGuiApplication::clipboard()->mimeData();
        if (data == nullptr || !data->hasFormat(kLayersMimeType)) refuse("no layers have been copied.");
        return graph.paste(parseProject(data->data(kLayersMimeType).toStdString(), {}), false);
    });
}

void GraphEdits::toggleOutputs() const {
    requestEdit(tr("Output"), [&](GraphEditor& graph, Project& edited) {
        const bool any = std::ranges::any_of(edited.graph.outputs, [&](const Output& output) {
            return editor_.selection().contains(output.source.node);
        });
        for (const std::string& node : editor_.selection()) graph.setOutput(node, !any);
        return editor_.selection();
    });
}

void GraphEdits::move(const std::map<std::string, NodeOffset>& moves) const {
    requestEdit(tr("Move"), [&](GraphEditor&, Project& edited) {
        for (const auto& [node, by] : moves) {
            NodeOffset& offset = edited.offsets[node];
            offset = {std::clamp(offset.x + by.x, -kMaxNodeOffset, kMaxNodeOffset),
                      std::clamp(offset.y + by.y, -kMaxNodeOffset, kMaxNodeOffset)};
        }
        return editor_.selection();
    });
}

void GraphEdits::tidy() const {
    Q_EMIT editor_.editRequested({tr("Tidy"), [](Project& edited) { edited.offsets.clear(); }});
}

void GraphEdits::choosePolicy(QWidget* parent, const QPoint& where) const {
    choosePolicyFor(editor_.selectedLayers(), parent, where);
}

void GraphEdits::choosePolicyForClass(QWidget* parent, const QPoint& where) const {
    const Graph& graph = editor_.project().graph;
    std::set<std::string> classes;
    for (const std::string& layer : editor_.selectedLayers()) classes.insert(displayClassOf(*graph.findLayer(layer)));
    std::vector<std::string> layers;
    for (const Layer& layer : graph.layers) {
        if (classes.contains(displayClassOf(layer))) layers.push_back(layer.name);
    }
    choosePolicyFor(std::move(layers), parent, where);
}

void GraphEdits::choosePolicyFor(std::vector<std::string> layers, QWidget* parent, const QPoint& where) const {
    std::erase_if(layers, [&](const std::string& layer) { return !takesPolicy(editor_.project().graph, layer); });
    const bool whole = layers.empty();
    if (whole) layers = {""};
    const Policies& policies = editor_.variant().policies;
    const auto choose = [&editor = editor_, layers, variant = editor_.variantIndex()](std::optional<Policy> policy) {
        Q_EMIT editor.editRequested({tr("Policy"), [&](Project& edited) {
                                         for (const std::string& layer : layers)
                                             setPolicy(edited, variant, layer, policy);
                                     }});
    };
    showPolicyMenu(parent, where,
                   {policies.of(layers[0]), whole || policies.overrides.contains(layers[0]), !whole, choose});
}

}  // namespace mantissa
