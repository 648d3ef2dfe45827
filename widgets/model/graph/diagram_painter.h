#pragma once

#include <QPainter>

#include "widgets/model/graph/diagram.h"

namespace mantissa {

/// A probe's figure for a box.
struct Heat {
    double level;
    QString words;
};

/// Draws in the diagram's own units, whatever the zoom.
class DiagramPainter {
public:
    DiagramPainter(QPainter& painter, const QFont& font);

    void drawFrame(const Frame& frame);
    void drawLink(const Link& link, bool marked);
    void drawCast(const Link& link, bool withWords);
    void drawBox(const NodeBox& box, bool marked);
    /// Below the box.
    void drawRange(const NodeBox& box, const ValueRange& range);
    /// Over the box. Without a figure, the box is only dimmed.
    void drawHeat(const NodeBox& box, const std::optional<Heat>& heat);
    void drawLooseWire(QPointF from, QPointF to);

private:
    void drawWords(const QRectF& area, Qt::Alignment side, const QString& words, const QFont& font,
                   const QColor& color);
    void drawPorts(const NodeBox& box, const QColor& color);
    void drawCaption(const NodeBox& box);

    QPainter& painter_;
    QFont strong_, plain_, small_;
    bool legible_;
};

}  // namespace mantissa
