#include "widgets/settings/connection_form.h"

#include <QLabel>
#include <algorithm>

#include "engine/model/catalogue.h"
#include "widgets/common/controls.h"
#include "widgets/common/event_filters.h"
#include "widgets/common/qt_strings.h"
#include "widgets/settings/field_text.h"
#include "widgets/settings/form_layout.h"

namespace mantissa {
namespace {

constexpr size_t kMaxConnections = 16;

/// Returns the node's connected wires, and one free wire for each port that accepts another.
std::vector<Wire> wiresOf(const Node& node, const LayerSpec& spec) {
    std::vector<Wire> wires;
    for (const Port& port : spec.ports) {
        const size_t given = node.ports.contains(port.name) ? node.ports.at(port.name).size() : 0;
        for (size_t index = 0; index < std::min({given + 1, port.maxConnections, kMaxConnections}); ++index)
            wires.push_back({node.name, port.name, index});
    }
    return wires;
}

/// Returns the outputs of every other node. An output that is in use is listed even while its layer has an error.
std::vector<Source> sourcesFor(const Node& node, const Graph& graph, const LoweredModel& model) {
    std::vector<Source> sources;
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
        for (size_t output = 0; &graph.nodes[i] != &node && output < std::max<size_t>(1, model.results[i].size());
             ++output)
            sources.push_back({graph.nodes[i].name, output});
    }
    for (const Source& used : node.sources()) {
        if (std::ranges::count(sources, used) == 0) sources.push_back(used);
    }
    return sources;
}

}  // namespace

ConnectionForm::ConnectionForm(EditorState& editor) : editor_(editor), form_(makeForm()) {
    setLayout(form_);
}

bool ConnectionForm::refresh() {
    const Graph& graph = editor_.project().graph;
    const Node* const node = editor_.selection().size() == 1 ? graph.findNode(*editor_.selection().begin()) : nullptr;
    const LayerSpec* const spec = node == nullptr ? nullptr : findLayerSpec(graph.findLayer(node->layer)->className);
    if (spec == nullptr || spec->ports.empty() || node->code) return false;
    sources_ = sourcesFor(*node, graph, editor_.shownAnalysis().model);
    if (spec->ports.size() == 1 && std::ranges::all_of(sources_, [](const Source& each) { return each.output == 0; }))
        return false;

    QStringList items{tr("None")};
    for (const auto& [name, output] : sources_)
        items << (output == 0 ? qs(name) : tr("%1, output %2").arg(qs(name), QString::number(output + 1)));
    wires_ = wiresOf(*node, *spec);
    while (boxes_.size() < wires_.size()) {
        QComboBox* box = boxes_.emplace_back(new QComboBox);
        ignoreWheelUnlessFocused(box);
        addFormRow(form_, " ", box);
        connect(box, &QComboBox::activated, this, [this, row = boxes_.size() - 1](int item) { choose(row, item); });
    }
    for (size_t row = 0; row < boxes_.size(); ++row) {
        QComboBox* box = boxes_[row];
        showFormRow(form_, box, row < wires_.size());
        box->setObjectName(row < wires_.size() ? qs(fmt::format("port:{}:{}", wires_[row].port, wires_[row].index))
                                               : "");
        if (row >= wires_.size()) continue;
        const auto& [reader, port, index] = wires_[row];
        box->setAccessibleName((port == kMainPort ? tr("Input") : fieldLabel(port)) +
                               (index == 0 ? "" : qs(fmt::format(" {}", index + 1))));
        qobject_cast<QLabel*>(form_->labelForField(box))->setText(box->accessibleName());
        setItems(box, items);
        const bool isFed = node->ports.contains(port) && index < node->ports.at(port).size();
        box->setCurrentIndex(
            isFed ? 1 + static_cast<int>(std::ranges::find(sources_, node->ports.at(port)[index]) - sources_.begin())
                  : 0);
    }
    return true;
}

void ConnectionForm::choose(size_t row, int item) {
    const Wire wire = wires_.at(row);
    const std::optional<Source> from = item == 0 ? std::nullopt : std::optional(sources_.at(item - 1));
    Q_EMIT editor_.editRequested({from ? tr("Connect") : tr("Disconnect"), [&](Project& edited) {
                                      const auto& ports = edited.graph.findNode(wire.node)->ports;
                                      if (from) return GraphEditor(edited).setPortInput(wire, *from);
                                      if (ports.contains(wire.port) && wire.index < ports.at(wire.port).size())
                                          GraphEditor(edited).disconnect(wire);
                                  }});
    refresh();  // The edit may have been refused.
}

}  // namespace mantissa
