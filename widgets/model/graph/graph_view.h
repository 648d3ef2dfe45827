#pragma once

#include <QGraphicsView>

#include "widgets/editor_state.h"
#include "widgets/model/graph/diagram_painter.h"
#include "widgets/model/graph/minimap.h"

namespace mantissa {

/// Shows the model as a diagram, to be scrolled, zoomed and folded. It edits nothing.
class GraphView : public QGraphicsView {
    Q_OBJECT

public:
    explicit GraphView(EditorState& editor);

    const Diagram& diagram() const { return diagram_; }
    /// Returns the selected box that has the keyboard's focus, or null if none is selected.
    const NodeBox* currentBox() const;

    void zoomBy(double factor);
    /// Shows the whole graph, unless that would make it too small to make out. The minimap then shows the whole.
    void zoomToFit();
    /// Unfolds the selected blocks, or else folds the innermost one around the selection.
    void toggleFold();
    void foldAll(bool folded);

protected:
    EditorState& editor() const { return editor_; }
    void setFolded(const std::string& block, bool folded);
    /// Selects a box. With `extends`, it is added to the selection.
    void selectBox(const NodeBox& box, bool extends);
    void stepSelection(QPointF direction, bool extends);
    void scrollBy(QPoint pixels);

    virtual bool isHighlighted(const NodeBox& box) const { return box.isIn(editor_.selection()); }
    virtual bool isHighlighted(const Link& link) const { return link.wire == editor_.selectedWire(); }
    /// While this is true, the view does not scroll to reveal the selection.
    virtual bool isDragging() const { return false; }
    /// Returns a hint to show at the bottom of the view, or an empty string.
    virtual QString caption() const { return {}; }

    void drawBackground(QPainter* painter, const QRectF& area) override;
    void paintEvent(QPaintEvent* event) override;
    void showEvent(QShowEvent* event) override;
    void scrollContentsBy(int dx, int dy) override;
    void wheelEvent(QWheelEvent* event) override;
    bool viewportEvent(QEvent* event) override;

private:
    void rebuild();
    void scrollToSelection();
    /// Unfolds the blocks that hide the selection's first node, and brings that into view at a readable size.
    void revealSelection();
    void placeMinimap();
    void resetView();
    void setZoom(double zoom);
    void updateSceneRect();
    QString toolTipAt(QPointF point) const;

    EditorState& editor_;
    Diagram diagram_;
    FoldState folding_;
    std::string current_;  // The name of the node that has the keyboard's focus.
    Minimap* minimap_ = new Minimap(*this);
    bool isRevealDue_ = false;  // It was asked for while the view was hidden.
    bool autoFits_ = true;      // The view follows the window's size until the user scrolls or zooms.
};

}  // namespace mantissa
