#pragma once

#include <QAbstractScrollArea>

#include "widgets/preview/preview_grid.h"

namespace mantissa {

/// Scrolls a preview's grid of images under its fixed header. All the images zoom and pan together.
class PreviewCanvas : public QAbstractScrollArea {
    Q_OBJECT

public:
    PreviewCanvas();

    const PreviewGrid& grid() const { return grid_; }
    /// `preview` may be null.
    void setPreview(std::shared_ptr<const Preview> preview);
    /// Shows the images at their largest size. Otherwise they shrink, within limits, until every stage is in view.
    void setLarge(bool large);
    /// Returns a cell's rectangle in the viewport's coordinates.
    QRect rectOf(const PreviewGrid::Cell& cell) const { return grid_.rectOf(cell).translated(origin()); }

Q_SIGNALS:
    /// Gives the values of the pixel under the cursor, or an empty string if there is none.
    void pixelHovered(const QString& values);
    void stageClicked(const std::string& node);

protected:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void leaveEvent(QEvent* event) override;

private:
    /// A point in one cell's image, in fractions of the image's width and height.
    struct ImagePoint {
        PreviewGrid::Cell cell;
        QPointF at;
    };

    QPoint origin() const;
    void layOut();
    std::optional<ImagePoint> imagePointAt(QPointF position) const;
    QPoint pixelOf(const ImagePoint& point) const;
    void setCursorPoint(const std::optional<ImagePoint>& point);
    /// Zooms about the point under the cursor.
    void zoomTo(double zoom);
    void moveCursor(QPoint pixels, bool byCells);
    void paintCursor(QPainter& painter, const ImagePoint& point) const;

    PreviewGrid grid_;
    bool large_ = false;
    std::optional<ImagePoint> cursor_;      // The point under the mouse, or the one that the arrow keys have reached.
    std::optional<ImagePoint> dragAnchor_;  // The point that is being dragged to pan.
};

}  // namespace mantissa
