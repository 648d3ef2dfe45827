#pragma once

#include <QAction>

#include "widgets/model/graph/graph_canvas.h"

namespace mantissa {

/// The model editor's QActions and their shortcuts. Each is enabled only while it has something to act on.
class GraphActions : public QObject {
    Q_OBJECT

public:
    GraphActions(EditorState& editor, GraphCanvas& canvas);

    /// These return the actions for the Edit and View menus, including separators.
    const QList<QAction*>& editing() const { return editing_; }
    const QList<QAction*>& viewing() const { return viewing_; }
    /// Enables or disables all the actions. They are disabled while the editor is hidden.
    void setActive(bool active);

Q_SIGNALS:
    void paletteRequested();

private:
    /// OwnNodes are those of a model that did not come from PyTorch.
    enum class Requires { Nothing, Nodes, OwnNodes, NodesOrWire };

    QAction* makeAction(const char* name, const QString& text, const QList<QKeySequence>& keys, Requires requirement,
                        const std::function<void()>& command);
    QAction* separator();
    void addEditing();
    void addViewing();
    void refresh();

    EditorState& editor_;
    GraphCanvas& canvas_;
    GraphEdits edits_;
    QList<QAction*> editing_, viewing_;
    std::map<QAction*, Requires> requirements_;
    bool active_ = false;
};

}  // namespace mantissa
