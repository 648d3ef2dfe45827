#pragma once

#include <QAbstractScrollArea>

#include "widgets/preview/preview_sheet.h"

namespace mantissa {

/// A preview's sheet, scrolled under its header. All its pictures zoom and pan as one.
class PreviewCanvas : public QAbstractScrollArea {
    Q_OBJECT

public:
    PreviewCanvas();

    const PreviewSheet& sheet() const { return sheet_; }
    /// May be null.
    void setPreview(std::shared_ptr<const Preview> preview);
    /// Else they shrink, within limits, until every stage is in view.
    void setLarge(bool large);
    /// In the viewport.
    QRect rectOf(const PreviewSheet::Cell& cell) const { return sheet_.rectOf(cell).translated(origin()); }

Q_SIGNALS:
    /// Empty while nothing is pointed at.
    void pointed(const QString& values);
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
    /// A place in one cell's picture, in shares of its sides.
    struct Spot {
        PreviewSheet::Cell cell;
        QPointF at;
    };

    QPoint origin() const;
    void layOut();
    std::optional<Spot> spotAt(QPointF position) const;
    QPoint pixelOf(const Spot& spot) const;
    void point(const std::optional<Spot>& spot);
    /// The spot that is pointed at keeps its place.
    void zoomTo(double zoom);
    void moveSpot(QPoint pixels, bool byCells);
    void paintSpot(QPainter& painter, const Spot& spot) const;

    PreviewSheet sheet_;
    bool large_ = false;
    std::optional<Spot> spot_;
    std::optional<Spot> held_;
};

}  // namespace mantissa
