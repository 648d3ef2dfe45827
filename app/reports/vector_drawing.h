#pragma once

#include <QColor>
#include <QPolygonF>
#include <vector>

class QPainter;

namespace mantissa {

/// Polylines and text that can be written as SVG for a web page, or painted into a PDF, with the same result.
struct VectorDrawing {
    struct Stroke {
        QPolygonF points;
        QColor color;
        double width = 1;  // 0 draws a filled polygon.
        bool dotted = false;
    };
    enum class Anchor { Start, Middle, End };
    struct Label {
        QPointF at;  // The anchor point, on the text's baseline.
        QString text;
        QColor color;
        Anchor anchor = Anchor::Start;
        double size = 11;  // In pixels.
        bool bold = false;
        bool upward = false;  // Whether the text is rotated to read from bottom to top.
    };

    QString title;
    QSizeF size;
    std::vector<Stroke> strokes{};
    std::vector<Label> labels{};

    QString svg() const;
    void paint(QPainter& painter) const;
};

}  // namespace mantissa
