#pragma once

#include <QPainter>

#include "widgets/model/graph/diagram.h"

namespace mantissa {

/// A probe's measurement for one box, shown as in a heat map.
struct Heat {
    double level;  // The position on the colour scale.
    QString text;
};

/// Draws the parts of a Diagram in scene coordinates. Text and small details are left out when zoomed far out.
class DiagramPainter {
public:
    DiagramPainter(QPainter& painter, const QFont& font);

    void fillFrame(const Frame& frame);
    void drawFrame(const Frame& frame);
    void drawLink(const Link& link, bool highlighted);
    void drawCast(const Link& link, bool withLabel);
    void drawBox(const NodeBox& box, bool highlighted);
    /// Draws the range of the box's output below it.
    void drawRange(const NodeBox& box, const ValueRange& range);
    /// Repaints the box in the colour of its measurement. A box without one is only dimmed.
    void drawHeat(const NodeBox& box, const std::optional<Heat>& heat);
    /// Outlines the box, and writes its mark above it.
    void drawMark(const NodeBox& box, const LayerMark& mark);
    /// Draws a wire that the user is still connecting.
    void drawPendingWire(QPointF from, QPointF to);

private:
    void drawText(const QRectF& area, Qt::Alignment alignment, const QString& text, const QFont& font,
                  const QColor& color, Qt::TextElideMode elision = Qt::ElideRight);
    void drawPorts(const NodeBox& box, const QColor& color);
    void drawCaption(const NodeBox& box);

    QPainter& painter_;
    QFont boldFont_, normalFont_, smallFont_;
    bool showsDetail_;
};

}  // namespace mantissa
