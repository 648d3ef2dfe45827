#pragma once

#include <QCoreApplication>

#include "widgets/editor_state.h"

namespace mantissa {

/// Where a new layer goes. With nothing set, it is left unconnected.
struct Placement {
    std::optional<Wire> on{};
    std::optional<std::string> after{};
    /// Nodes that feed the new layer, and keep their other consumers.
    std::vector<std::string> fedBy{};
    std::optional<NodeOffset> at{};
};

/// The user's commands on the model's graph. Each requests one undoable edit from the EditorState, and selects the
/// nodes that result.
class GraphEdits {
    Q_DECLARE_TR_FUNCTIONS(GraphEdits)

public:
    explicit GraphEdits(EditorState& editor) : editor_(editor) {}

    void add(const std::string& className, const Placement& placement) const;
    /// Adds a layer on the selected wire; or after the selected layer (as a new branch if `branches`); or as a merge of
    /// several selected layers; or, with nothing selected, at the end of the model.
    void addAtSelection(const std::string& className, bool branches) const;
    void insert(const std::string& node, const Wire& wire) const;
    void connect(const std::string& from, const std::string& to) const;
    void changeSource(const Wire& wire, const std::string& from) const;
    /// Moves the wire's end to the node `to`, or removes the wire if `to` is empty.
    void changeTarget(const Wire& wire, const std::optional<std::string>& to) const;
    void rename(const std::string& layer, const std::string& name) const;

    // These act on the selection.
    void remove() const;
    void disconnectInputs() const;
    void duplicate() const;
    /// Adds another call of each selected layer, which shares its weights.
    void share() const;
    void copy() const;
    void paste() const;
    void toggleOutputs() const;
    /// Shows the policy menu for the selected layers, or for the whole model if nothing is selected.
    void choosePolicy(QWidget* parent, const QPoint& where) const;
    /// Likewise, for every layer of a selected layer's class.
    void choosePolicyForClass(QWidget* parent, const QPoint& where) const;
    void choosePolicyFor(std::vector<std::string> layers, QWidget* parent, const QPoint& where) const;
    void chooseModelPolicy(QWidget* parent, const QPoint& where) const { choosePolicyFor({}, parent, where); }

    void move(const std::map<std::string, NodeOffset>& moves) const;
    /// Returns every node to its automatic position.
    void tidy() const;

private:
    /// Requests `work` as one edit, and selects the nodes that it returns.
    void requestEdit(const QString& description, const std::function<NodeNames(GraphEditor&, Project&)>& work) const;

    EditorState& editor_;
};

/// Returns a GraphEditor whose new outputs get a loss that suits the data.
GraphEditor graphEditorFor(Project& project, const DataSummary* dataSummary);

}  // namespace mantissa
