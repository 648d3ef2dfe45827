#include "widgets/settings/layer_inspector.h"

#include <algorithm>

#include "engine/model/catalogue.h"
#include "engine/project/editing/module_blocks.h"
#include "widgets/common/message_bars.h"
#include "widgets/common/qt_strings.h"
#include "widgets/model/graph_edits.h"
#include "widgets/settings/connection_form.h"
#include "widgets/settings/layer_settings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

QString describeFormats(const LayerReport& report) {
    if (!report.policy)
        return report.outputDtype.empty() ? "" : LayerInspector::tr("Data arrives as %1.").arg(qs(report.outputDtype));
    const Policy& policy = *report.policy;
    QStringList sentences;
    if (!report.casts.empty())
        sentences << LayerInspector::tr("Casts its input from %1.").arg(qs(joined(report.casts)));
    sentences << LayerInspector::tr("Computes in %1.").arg(qs(policy.compute.name()));
    if (policy.gradient) sentences << LayerInspector::tr("Its gradients are %1.").arg(qs(policy.gradient->name()));
    if (policy.recipe) sentences << LayerInspector::tr("Products take %1 operands.").arg(qs(policy.recipe->name()));
    return sentences.join(' ');
}

/// Returns an HTML table of a layer's variables and their formats.
QString describeVariables(const LayerReport& report) {
    QString rows;
    const auto addRow = [&](const QString& label, const std::string& dtype) {
        rows += QString("<tr><td width='110' style='color:%1'>%2</td><td>%3</td></tr>")
                    .arg(theme().faint.name(), label, qs(dtype));
    };
    for (const VariableReport& variable : report.variables) {
        rows += QString("<tr><td style='padding-top:8px'><b>%1</b></td><td style='padding-top:8px'>%2</td></tr>")
                    .arg(qs(variable.name).toHtmlEscaped(), qs(joined(variable.shape, " × ")));
        addRow(LayerInspector::tr("Stored as"), variable.stored);
        addRow(LayerInspector::tr("Read as"), variable.read);
        if (!variable.slots.empty()) addRow(LayerInspector::tr("Optimizer slots"), variable.slots);
    }
    return "<table cellspacing='1'>" + rows + "</table>";
}

QString describeModule(const Graph& graph, const std::string& layer) {
    std::vector<std::string> operations;
    for (const Node& node : graph.nodes) {
        if (node.layer != layer || !node.code) continue;
        for (const std::string& name : mainOperationsOf(*node.code)) {
            if (std::ranges::count(operations, name) == 0) operations.push_back(name);
        }
    }
    // A long path may break after any of its dots.
    return LayerInspector::tr("%1\nIts own operations: %2.")
        .arg(qs(layer).replace('.', ".\u200B"), qs(joined(operations)));
}

const Output* outputAt(const Graph& graph, const std::string& node) {
    const auto found = std::ranges::find(graph.outputs, node, [](const Output& output) { return output.source.node; });
    return found == graph.outputs.end() ? nullptr : &*found;
}

}  // namespace

LayerInspector::LayerInspector(EditorState& editor) : SettingsPanel(editor) {
    onRefresh([this] { layers_ = this->editor().selectedLayers(); });
    addName();
    addSettings();
    addFormats();
    addConnections();
    addCall();
    addLearningSettings();
    connect(&editor, &EditorState::selectionChanged, this, &LayerInspector::refresh);
}

bool LayerInspector::allHaveSameClass() const {
    return std::ranges::all_of(layers_, [this](const std::string& layer) {
        return project().graph.findLayer(layer)->className == first().className;
    });
}

FieldForm* LayerInspector::addLayerFields(QFormLayout* form) {
    const auto set = [this](Project& edited, const std::string& key, const Value& value) {
        for (const std::string& name : layers_) {
            Layer* const layer = edited.graph.findLayer(name);
            if (layer != nullptr && (layer->className != kInputClass || allHaveSameClass()))
                setLayerSetting(*layer, key, value);
        }
    };
    return addFields(form, set, FieldForm::Help::Shown);
}

void LayerInspector::addName() {
    static const Field nameField{"name", FieldKind::Text, nullptr,
                                 "Policies, weights and plots refer to the layer by this."};
    QFormLayout* form = addSection({});
    QLabel *heading = makeParagraph({}, "heading"), *about = makeParagraph({});
    auto* problem = new ProblemBar(false);
    problem->setObjectName("layerProblem");
    const auto rename = [this](const std::string&, const Value& value, int64_t) {
        const std::string layer = layers_.at(0), name = value.isNull() ? "" : value.as<std::string>();
        Project copy = project();
        GraphEditor(copy).rename(layer, name);  // A refusal must come from here, to be shown beside its field.
        GraphEdits(editor()).rename(layer, name);
    };
    auto* name = new FieldForm(rename, FieldForm::Help::InToolTips);
    for (QWidget* widget : std::initializer_list<QWidget*>{heading, about, problem, name}) form->addRow(widget);
    name->showFields({nameField}, {});  // The row is made now, so that it comes first in the tab order.
    onRefresh([=, this] {
        const std::vector<Problem>& problems = editor().analysis().problems;
        const auto own = std::ranges::find_if(problems, [&](const Problem& each) {
            return each.severity == Severity::Error && layers_.size() == 1 && each.layers == layers_;
        });
        problem->setMessage(own == problems.end() ? "" : asSentence(own->message));
        if (layers_.size() != 1) {
            heading->setText(layers_.empty() ? tr("No layer is selected") : tr("%L1 layers").arg(layers_.size()));
            about->setText(layers_.empty()
                               ? tr("Click one to see its settings and variables, and the formats that they are stored "
                                    "and read in.")
                               : tr("The settings are those of “%1”. A change goes to all.").arg(qs(first().name)));
            return name->showFields({}, {});
        }
        const LayerSpec* const spec = findLayerSpec(first().className);
        heading->setText(qs(displayClassOf(first())));
        if (first().className == kModuleClass) {
            about->setText(describeModule(project().graph, first().name));
            return name->showFields({}, {});
        }
        about->setText(spec == nullptr ? "" : qs(spec->summary));
        name->showFields({nameField}, {{"name", first().name}}, subject());
    });
}

void LayerInspector::addSettings() {
    QFormLayout* form = addSection(tr("Settings"));
    FieldForm* fields = addLayerFields(form);
    onRefresh([this, form, fields] {
        const LayerSettings settings =
            layers_.empty() ? LayerSettings{} : flattenLayerSettings(first(), allHaveSameClass());
        fields->showFields(settings.main, settings.values, subject());
        form->parentWidget()->setHidden(fields->isHidden());
    });
}

void LayerInspector::addFormats() {
    QFormLayout* form = addSection(tr("Formats"));
    auto* policy = new QPushButton;
    policy->setObjectName("layerPolicy");
    connect(policy, &QPushButton::clicked, this, [this, policy] {
        GraphEdits(editor()).choosePolicy(policy, policy->mapToGlobal(policy->rect().bottomLeft()));
    });
    addFormRow(form, tr("Policy"), policy);
    QLabel *formats = makeParagraph({}), *variables = makeParagraph({}, "");
    variables->setTextFormat(Qt::RichText);
    variables->setObjectName("variables");
    for (QLabel* label : {formats, variables}) form->addRow(label);
    onRefresh([=, this] {
        form->parentWidget()->setHidden(layers_.empty());
        if (layers_.empty()) return;
        const Policies& policies = editor().variant().policies;
        std::set<std::string> names;
        for (const std::string& layer : layers_) {
            if (project().graph.findLayer(layer)->className != kInputClass) names.insert(policies.of(layer).name());
        }
        showFormRow(form, policy, !names.empty());
        policy->setText(names.size() == 1 ? qs(*names.begin()) : tr("Several"));
        const LayerReport& report = editor().shownAnalysis().layers.at(&first() - project().graph.layers.data());
        formats->setText(tr("Under the variant “%1”. %2")
                             .arg(qs(editor().variant().name), layers_.size() == 1 ? describeFormats(report) : ""));
        variables->setText(describeVariables(report));
        variables->setHidden(report.variables.empty() || layers_.size() > 1);
    });
}

void LayerInspector::addConnections() {
    QFormLayout* form = addSection(tr("Connections"));
    auto* connections = new ConnectionForm(editor());
    form->addRow(connections);
    onRefresh([form, connections] { form->parentWidget()->setHidden(!connections->refresh()); });
}

void LayerInspector::addCall() {
    static const Field isOutput{"is_output", FieldKind::Flag, false, "An output of the model can have a loss."};
    static const Field outputName{"output_name", FieldKind::Text, nullptr,
                                  "An array of this name holds its targets, if the data has one."};
    static const Field mode =
        choiceField("mode", "as the model", "Makes dropout or normalisation always work in one way.",
                    {"as the model", "training", "inference"});
    QFormLayout* form = addSection(tr("In the model"));
    const auto set = [this](Project& edited, const std::string& key, const Value& value) {
        const std::string node = *editor().selection().begin();
        GraphEditor graph = graphEditorFor(edited, editor().dataSummary());
        if (key == isOutput.key) graph.setOutput(node, value.as<bool>());
        if (key == outputName.key)
            graph.renameOutput(std::string(outputAt(edited.graph, node)->name),
                               value.isNull() ? "" : value.as<std::string>());
        if (key == mode.key)
            edited.graph.findNode(node)->training =
                value == mode.initial ? std::nullopt : std::optional(value == Value("training"));
    };
    FieldForm* fields = addFields(form, set, FieldForm::Help::Shown);
    onRefresh([this, form, fields] {
        const bool applies = editor().selection().size() == 1 && !layers_.empty() && first().className != kInputClass;
        if (!applies) fields->showFields({}, {});
        form->parentWidget()->setHidden(!applies);
        if (!applies) return;
        const Node& node = *project().graph.findNode(*editor().selection().begin());
        const Output* const output = outputAt(project().graph, node.name);
        Config values{{isOutput.key, output != nullptr}};
        if (output != nullptr) values[outputName.key] = output->name;
        if (node.training) values[mode.key] = *node.training ? "training" : "inference";
        fields->showFields(output == nullptr ? Fields{isOutput, mode} : Fields{isOutput, outputName, mode}, values,
                           node.name);
    });
}

void LayerInspector::addLearningSettings() {
    QFormLayout* form = addSection(tr("Learning"));
    FieldForm* fields = addLayerFields(form);
    onRefresh([this, form, fields] {
        const auto learner = std::ranges::find_if(layers_, [this](const std::string& layer) {
            return project().graph.findLayer(layer)->className != kInputClass;
        });
        const LayerSettings settings =
            learner == layers_.end() ? LayerSettings{}
                                     : flattenLayerSettings(*project().graph.findLayer(*learner), allHaveSameClass());
        fields->showFields(settings.learning, settings.values, subject());
        form->parentWidget()->setHidden(fields->isHidden());
    });
}

}  // namespace mantissa
