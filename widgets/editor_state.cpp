#include "widgets/editor_state.h"

#include <algorithm>
#include <unordered_map>

#include "engine/data/starter_model.h"
#include "engine/runs/run_log.h"

namespace mantissa {

QString titleOf(const Project& project) {
    return project.title.empty() ? EditorState::tr("Untitled") : QString::fromStdString(project.title);
}

EditorState::EditorState() : analysis_(std::make_shared<ProjectAnalysis>(analyzeProject(emptyProject(), {}, {}))) {}

void EditorState::resetForNewProject() {
    variant_ = 0;
    select({});
    setProbe({}, {});
    palette_ = {};
    marks_.clear();
    Q_EMIT projectReplaced();
}

void EditorState::setAnalysis(std::shared_ptr<const ProjectAnalysis> analysis, bool readingData) {
    const Graph& graph = analysis->project.graph;
    NodeNames kept;
    for (const Node& node : graph.nodes) {
        if (nodes_.contains(node.name)) kept.insert(node.name);
    }
    const bool selectionLost = kept != nodes_ || (wire_ && graph.nodes != project().graph.nodes);
    nodes_ = std::move(kept);
    if (selectionLost) wire_.reset();
    analysis_ = std::move(analysis);
    blocks_.reset();
    layersInOrder_.clear();
    palette_.setVariants(project().variants);
    if (dataSummary() != nullptr || (lastDataSummary_ && lastDataSummary_->spec.source() != project().data.source()))
        lastDataSummary_ = analysis_->data.dataSummary;
    readingData_ = readingData;
    variant_ = std::min(variant_, analysis_->variants.size() - 1);
    Q_EMIT analysisChanged();
    if (selectionLost) Q_EMIT selectionChanged();
}

const std::vector<const Layer*>& EditorState::layersInOrder() const {
    if (!layersInOrder_.empty()) return layersInOrder_;
    const Graph& graph = project().graph;
    std::unordered_map<std::string_view, size_t> firstCalls;
    for (const size_t node : graph.topologicalOrder())
        firstCalls.try_emplace(graph.nodes[node].layer, firstCalls.size());
    std::vector<const Layer*> uncalled;
    layersInOrder_.resize(firstCalls.size());
    for (const Layer& layer : graph.layers) {
        const auto call = firstCalls.find(layer.name);
        (call == firstCalls.end() ? uncalled.emplace_back() : layersInOrder_[call->second]) = &layer;
    }
    std::ranges::copy(uncalled, std::back_inserter(layersInOrder_));
    return layersInOrder_;
}

const std::vector<Block>& EditorState::blocks() const {
    if (!blocks_) blocks_ = findBlocks(project().graph);
    return *blocks_;
}

bool EditorState::isOfThisProject(const RunInfo& run) const {
    return QString::fromStdString(run.title) == titleOf(project());
}

void EditorState::showVariant(size_t index) {
    if (index < analysis_->variants.size() && std::exchange(variant_, index) != index) Q_EMIT analysisChanged();
}

bool EditorState::addVariant(const QString& description, Variant added, InsertAt position) {
    const size_t before = project().variants.size();
    added.name = makeUniqueName(added.name, ' ', [this](const std::string& name) {
        return std::ranges::count(project().variants, name, &Variant::name) > 0;
    });
    Q_EMIT editRequested(
        {description, [&](Project& edited) {
             if (before >= kMaxVariants) refuse("a project has at most {} variants. Delete one first.", kMaxVariants);
             for (const auto& entry : added.policies.overrides) {
                 if (edited.graph.findLayer(entry.first) == nullptr)
                     refuse("the open project has no layer '{}'. Open the project that this was made for.",
                            entry.first);
             }
             edited.variants.insert(position == InsertAt::First ? edited.variants.begin() : edited.variants.end(),
                                    added);
         }});
    if (project().variants.size() == before) return false;
    showVariant(position == InsertAt::First ? 0 : before);
    return true;
}

std::vector<std::string> EditorState::selectedLayers() const {
    std::set<std::string> seen;
    std::vector<std::string> layers;
    for (const Node& node : project().graph.nodes) {
        if (nodes_.contains(node.name) && seen.insert(node.layer).second) layers.push_back(node.layer);
    }
    return layers;
}

void EditorState::select(const NodeNames& nodes, const std::optional<Wire>& wire) {
    if (nodes == nodes_ && wire == wire_) return;
    nodes_ = nodes;
    wire_ = wire;
    Q_EMIT selectionChanged();
}

void EditorState::selectLayers(const std::vector<std::string>& layers) {
    const std::set<std::string> wanted(layers.begin(), layers.end());
    NodeNames nodes;
    for (const Node& node : project().graph.nodes) {
        if (wanted.contains(node.layer)) nodes.insert(node.name);
    }
    select(nodes);
    Q_EMIT revealRequested();
}

void EditorState::setDryRunEnabled(bool on) {
    if (std::exchange(dryRunEnabled_, on) != on) Q_EMIT dryRunEnabledChanged(on);
}

void EditorState::setDryRun(DryRun dryRun) {
    dryRun_ = std::move(dryRun);
    Q_EMIT dryRunChanged();
}

void EditorState::setProbe(std::optional<ProbeRecord> probe, const QString& caption) {
    probe_ = std::move(probe);
    probeCaption_ = caption;
    Q_EMIT probeChanged();
}

void EditorState::setColorMeasure(const Measure* measure) {
    colorMeasure_ = measure;
    Q_EMIT probeChanged();
}

void EditorState::setMarks(LayerMarks marks) {
    if (marks == marks_) return;
    marks_ = std::move(marks);
    Q_EMIT marksChanged();
}

}  // namespace mantissa
