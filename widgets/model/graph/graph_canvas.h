#pragma once

#include <QLineEdit>

#include "widgets/model/graph/graph_view.h"
#include "widgets/model/graph_edits.h"

namespace mantissa {

/// A GraphView in which the user edits the model with the mouse and the keyboard.
class GraphCanvas : public GraphView {
    Q_OBJECT

public:
    explicit GraphCanvas(EditorState& editor);

    /// Shows a layer that is being dragged from the palette. The position may be outside the canvas.
    void hoverLayer(const QString& className, QPoint onScreen);
    void dropLayer(QPoint onScreen);

    /// Begins a wire at the current box, or ends the one that was begun.
    void wireByKeyboard();
    /// Selects each wire into the current box in turn.
    void selectNextWire();
    void renameInPlace();
    /// Returns the global position at which to pop up a menu about the selection.
    QPoint menuPosition() const;

Q_SIGNALS:
    void inspectorRequested();

protected:
    bool isHighlighted(const NodeBox& box) const override;
    bool isHighlighted(const Link& link) const override;
    bool isDragging() const override { return drag_.kind != Drag::None; }
    QString caption() const override;

    void drawForeground(QPainter* painter, const QRectF& area) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    /// The drag in progress. It holds names and no pointers, as the diagram may be rebuilt while the button is down.
    struct Drag {
        enum Kind { None, Pan, RubberBand, Move, NewWire, WireEnd, WireStart, NewLayer };

        Kind kind = None;
        QPointF start{}, now{};
        QPointF anchor{};    // The fixed end of a wire.
        std::string name{};  // A node's name, or a new layer's class.
        Wire wire{};
        NodeNames kept{};  // The nodes that were selected before a rubber-band drag began.
        bool moved = false;
    };

    void pressBox(const NodeBox& box, Qt::KeyboardModifiers modifiers);
    void pressLink(const Link& link);
    void finishDrag(const Drag& drag, Qt::KeyboardModifiers modifiers);
    void finishMove(const Drag& drag, Qt::KeyboardModifiers modifiers);
    /// These return what the drag would be dropped on, or null.
    const NodeBox* targetBox(const Drag& drag) const;
    const Link* targetLink(const Drag& drag) const;

    GraphEdits edits_;
    Drag drag_;
    std::optional<std::string> wiringFrom_;
    QLineEdit* nameEditor_ = new QLineEdit(viewport());
    std::string layerBeingRenamed_;
};

}  // namespace mantissa
