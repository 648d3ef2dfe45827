#pragma once

#include <QColor>
#include <QPolygonF>
#include <vector>

class QPainter;

namespace mantissa {

/// A picture as lines and words, which comes out the same in a web page and in a PDF.
struct Drawing {
    struct Stroke {
        QPolygonF points;
        QColor color;
        double width = 1;  // 0 fills it.
        bool dotted = false;
    };
    enum class Anchor { Start, Middle, End };
    struct Label {
        QPointF at;  // On its baseline.
        QString words;
        QColor color;
        Anchor anchor = Anchor::Start;
        double size = 11;
        bool bold = false;
        bool upward = false;
    };

    QString title;
    QSizeF size;
    std::vector<Stroke> strokes{};
    std::vector<Label> labels{};

    QString svg() const;
    void paint(QPainter& painter) const;
};

}  // namespace mantissa
