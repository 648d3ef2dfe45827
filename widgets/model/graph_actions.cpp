#include "widgets/model/graph_actions.h"
#include "engine/model/modules.h"

namespace mantissa {

GraphActions::GraphActions(EditorState& editor, GraphCanvas& canvas)
    : QObject(&canvas), editor_(editor), canvas_(canvas), edits_(editor) {
    addEditing();
    addViewing();
    connect(&editor, &EditorState::selectionChanged, this, &GraphActions::refresh);
    refresh();
}

QAction* GraphActions::makeAction(const char* name, const QString& text, const QList<QKeySequence>& keys,
                                  Requires requirement, const std::function<void()>& command) {
    auto* action = new QAction(text, this);
    action->setObjectName(name);
    action->setShortcuts(keys);
    action->setShortcutContext(Qt::WidgetShortcut);
    action->setShortcutVisibleInContextMenu(true);
    connect(action, &QAction::triggered, this, command);
    requirements_[action] = requirement;
    return action;
}

QAction* GraphActions::separator() {
    auto* action = new QAction(this);
    action->setSeparator(true);
    return action;
}

void GraphActions::addEditing() {
    using enum Requires;
    const auto selectAll = [this] {
        NodeNames all;
        for (const Node& node : editor_.project().graph.nodes) all.insert(node.name);
        editor_.select(all);
    };
    editing_ = {
        makeAction("addLayer", tr("&Add a Layer…"), {Qt::Key_A}, Nothing, [this] { Q_EMIT paletteRequested(); }),
        makeAction("policy", tr("P&olicy…"), {Qt::Key_P}, Nothing,
                   [this] { edits_.choosePolicy(&canvas_, canvas_.menuPosition()); }),
        makeAction("classPolicy", tr("Policy for Its &Whole Class…"), {Qt::SHIFT | Qt::Key_P}, Nodes,
                   [this] { edits_.choosePolicyForClass(&canvas_, canvas_.menuPosition()); }),
        makeAction("rename", tr("Re&name"), {Qt::Key_F2}, OwnNodes, [this] { canvas_.renameInPlace(); }),
        makeAction("output", tr("Make or Unmake an Output"), {Qt::Key_O}, Nodes, [this] { edits_.toggleOutputs(); }),
        separator(),
        makeAction("connect", tr("Connect to…"), {Qt::Key_C}, Nodes, [this] { canvas_.wireByKeyboard(); }),
        makeAction("nextWire", tr("Select a &Wire into It"), {Qt::Key_W}, NodesOrWire,
                   [this] { canvas_.selectNextWire(); }),
        makeAction("disconnect", tr("Disconnect &Inputs"), {Qt::SHIFT | Qt::Key_C}, Nodes,
                   [this] { edits_.disconnectInputs(); }),
        separator(),
        makeAction("cut", tr("Cu&t"), {QKeySequence::Cut}, OwnNodes, [this] { edits_.copy(), edits_.remove(); }),
        makeAction("copy", tr("&Copy"), {QKeySequence::Copy}, OwnNodes, [this] { edits_.copy(); }),
        makeAction("paste", tr("&Paste"), {QKeySequence::Paste}, Nothing, [this] { edits_.paste(); }),
        makeAction("duplicate", tr("Dup&licate"), {Qt::CTRL | Qt::Key_D}, OwnNodes, [this] { edits_.duplicate(); }),
        makeAction("share", tr("Call Again, &Sharing Weights"), {}, OwnNodes, [this] { edits_.share(); }),
        makeAction("delete", tr("&Delete"), {Qt::Key_Delete, Qt::Key_Backspace}, NodesOrWire,
                   [this] { edits_.remove(); }),
        makeAction("selectAll", tr("Select All"), {QKeySequence::SelectAll}, Nothing, selectAll),
    };
}

void GraphActions::addViewing() {
    using enum Requires;
    constexpr double kZoomStep = 1.25;
    viewing_ = {
        makeAction("fold", tr("&Fold or Unfold Its Block"), {Qt::Key_Space}, Nodes, [this] { canvas_.toggleFold(); }),
        makeAction("foldAll", tr("Fold All Blocks"), {Qt::Key_BracketLeft}, Nothing, [this] { canvas_.foldAll(true); }),
        makeAction("unfoldAll", tr("&Unfold All Blocks"), {Qt::Key_BracketRight}, Nothing,
                   [this] { canvas_.foldAll(false); }),
        separator(),
        makeAction("zoomIn", tr("Zoom &In"), {Qt::Key_Plus, Qt::Key_Equal, QKeySequence::ZoomIn}, Nothing,
                   [this] { canvas_.zoomBy(kZoomStep); }),
        makeAction("zoomOut", tr("Zoom &Out"), {Qt::Key_Minus, QKeySequence::ZoomOut}, Nothing,
                   [this] { canvas_.zoomBy(1 / kZoomStep); }),
        makeAction("fit", tr("Fit the Graph"), {Qt::Key_0}, Nothing, [this] { canvas_.zoomToFit(); }),
        makeAction("tidy", tr("&Tidy the Layout"), {Qt::Key_L}, Nothing, [this] { edits_.tidy(); }),
    };
}

void GraphActions::setActive(bool active) {
    active_ = active;
    refresh();
}

void GraphActions::refresh() {
    const bool isFixed = hasModules(editor_.project().graph);
    for (const auto& [action, requirement] : requirements_) {
        action->setEnabled(active_ && !(isFixed && requirement == Requires::OwnNodes) &&
                           (requirement == Requires::Nothing || !editor_.selection().empty() ||
                            (requirement == Requires::NodesOrWire && editor_.selectedWire())));
    }
}

}  // namespace mantissa
