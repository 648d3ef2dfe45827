#include "app/reports/vector_drawing.h"

#include <QPainter>
#include <array>

namespace mantissa {

QString VectorDrawing::svg() const {
    constexpr std::array kAnchors{"start", "middle", "end"};
    const auto number = [](double value) { return QString::number(value, 'f', 1); };
    QString out = QString("<svg viewBox='0 0 %1 %2' role='img' fill='none' stroke-linejoin='round'><title>%3</title>")
                      .arg(number(size.width()), number(size.height()), title.toHtmlEscaped());
    for (const Stroke& stroke : strokes) {
        QStringList points;
        for (const QPointF& point : stroke.points) points << number(point.x()) + ',' + number(point.y());
        out += QString("<polyline %1='%2' stroke-width='%3'%4 points='%5'/>")
                   .arg(stroke.width == 0 ? "fill" : "stroke", stroke.color.name(), number(stroke.width),
                        stroke.dotted ? " stroke-dasharray='1.5 3'" : "", points.join(' '));
    }
    for (const Label& label : labels) {
        out += QString("<text transform='translate(%1 %2)%3' fill='%4' font-size='%5' text-anchor='%6'%7>%8</text>")
                   .arg(number(label.at.x()), number(label.at.y()), label.upward ? " rotate(-90)" : "",
                        label.color.name(), number(label.size), kAnchors.at(static_cast<size_t>(label.anchor)),
                        label.bold ? " font-weight='600'" : "", label.text.toHtmlEscaped());
    }
    return out + "</svg>";
}

void VectorDrawing::paint(QPainter& painter) const {
    for (const Stroke& stroke : strokes) {
        const bool fills = stroke.width == 0;
        painter.setPen(QPen(stroke.color, stroke.width,
                            fills           ? Qt::NoPen
                            : stroke.dotted ? Qt::DotLine
                                            : Qt::SolidLine,
                            Qt::FlatCap, Qt::RoundJoin));
        painter.setBrush(stroke.color);
        fills ? painter.drawPolygon(stroke.points) : painter.drawPolyline(stroke.points);
    }
    for (const Label& label : labels) {
        QFont font("Inter");
        font.setPixelSize(qRound(label.size));
        font.setHintingPreference(QFont::PreferNoHinting);
        font.setWeight(label.bold ? QFont::DemiBold : QFont::Normal);
        painter.save();
        painter.setFont(font);
        painter.setPen(label.color);
        painter.translate(label.at);
        painter.rotate(label.upward ? -90 : 0);
        const double width = QFontMetricsF(font, painter.device()).horizontalAdvance(label.text);
        painter.drawText(QPointF(-width * static_cast<int>(label.anchor) / 2, 0), label.text);
        painter.restore();
    }
}

}  // namespace mantissa
