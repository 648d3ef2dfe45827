#include "widgets/icons.h"

#include <QIconEngine>
#include <QPainter>

#include "widgets/theme.h"

namespace mantissa {
namespace {

/// Draws the logo: the exponent and mantissa bits of float32, bfloat16 and float16, as bars.
void drawLogo(QPainter& painter) {
    painter.setPen(Qt::NoPen);
    struct Bar {
        Format format;
        double exponent, mantissa;
    };
    double top = 3;
    for (const Bar& bar : {Bar{kFloat32, 7, 14}, Bar{kBfloat16, 7, 5}, Bar{kFloat16, 4, 8}}) {
        QColor color = theme().colorOf(bar.format);
        painter.setBrush(color);
        painter.drawRoundedRect(QRectF(2 + bar.exponent, top, bar.mantissa, 5), 1.2, 1.2);
        color.setAlpha(110);
        painter.setBrush(color);
        painter.drawRoundedRect(QRectF(1, top, bar.exponent, 5), 1.2, 1.2);
        top += 6.5;
    }
}

/// Draws the error, warning or note icon. They differ in shape as well as in colour.
void drawSeverity(QPainter& painter, Glyph glyph) {
    const Theme& t = theme();
    const QColor color = glyph == Glyph::Error ? t.danger : glyph == Glyph::Warning ? t.warning : t.faint;
    painter.setPen(QPen(color, 2, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
    painter.setBrush(glyph == Glyph::Note ? QBrush() : QBrush(color));
    if (glyph == Glyph::Warning) {
        painter.drawPolygon(QPolygonF({{12, 2.5}, {22, 20.5}, {2, 20.5}}));
    } else {
        painter.drawEllipse(QPointF(12, 12), 9.5, 9.5);
    }
    painter.setPen(QPen(glyph == Glyph::Note ? color : t.card, 2.4, Qt::SolidLine, Qt::RoundCap));
    if (glyph == Glyph::Error) return painter.drawLines(QList<QLineF>{{8.5, 8.5, 15.5, 15.5}, {15.5, 8.5, 8.5, 15.5}});
    const bool dotAbove = glyph == Glyph::Note;
    painter.drawLine(dotAbove ? QLineF(12, 11.5, 12, 16.5) : QLineF(12, 8.5, 12, 13.5));
    painter.drawPoint(QPointF(12, dotAbove ? 7.5 : 17.5));
}

void drawGlyph(QPainter& painter, Glyph glyph, const QColor& color) {
    painter.setPen(QPen(color, 1.8, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
    const auto line = [&](const QList<QPointF>& points) { painter.drawPolyline(QPolygonF(points)); };
    const auto shape = [&](const QList<QPointF>& points) { painter.drawPolygon(QPolygonF(points)); };
    painter.setBrush(glyph <= Glyph::Stop ? QBrush(color) : QBrush());
    switch (glyph) {
        case Glyph::Run: return shape({{7, 5}, {19, 12}, {7, 19}});
        case Glyph::Pause: painter.drawRect(QRectF(7, 6, 2.5, 12)); return painter.drawRect(QRectF(14.5, 6, 2.5, 12));
        case Glyph::Step: shape({{6, 6}, {14, 12}, {6, 18}}); return painter.drawRect(QRectF(17, 6, 1, 12));
        case Glyph::Stop: return painter.drawRect(QRectF(6.5, 6.5, 11, 11));
        case Glyph::Start:
            return shape({{4, 11}, {12, 4}, {20, 11}, {20, 20}, {14.5, 20}, {14.5, 14}, {9.5, 14}, {9.5, 20}, {4, 20}});
        case Glyph::Model:
            shape({{12, 3.5}, {21, 8}, {12, 12.5}, {3, 8}});
            line({{3, 12}, {12, 16.5}, {21, 12}});
            return line({{3, 16}, {12, 20.5}, {21, 16}});
        case Glyph::Data:
            painter.drawRoundedRect(QRectF(3.5, 4.5, 17, 15), 2.5, 2.5);
            return painter.drawLines(
                QList<QLineF>{{3.5, 9.5, 20.5, 9.5}, {3.5, 14.5, 20.5, 14.5}, {9.5, 4.5, 9.5, 19.5}});
        case Glyph::Train:
            line({{4, 4}, {4, 20}, {21, 20}});
            return line({{8, 5}, {10.5, 12}, {13.5, 10.5}, {16, 15}, {20.5, 16}});
        case Glyph::Decode:
            shape({{3.5, 4.5}, {20.5, 4.5}, {20.5, 16.5}, {11, 16.5}, {7, 20.5}, {7, 16.5}, {3.5, 16.5}});
            return painter.drawLines(QList<QLineF>{{7.5, 8.7, 16.5, 8.7}, {7.5, 12.3, 13, 12.3}});
        case Glyph::Predict:
            for (const double radius : {8.5, 4.5, 0.6}) painter.drawEllipse(QPointF(12, 12), radius, radius);
            return;
        case Glyph::Compare:
            painter.drawRoundedRect(QRectF(4, 10, 6, 10), 1.5, 1.5);
            return painter.drawRoundedRect(QRectF(14, 4, 6, 16), 1.5, 1.5);
        case Glyph::Advise:
            painter.drawArc(QRectF(5.5, 3, 13, 13), -55 * 16, 290 * 16);
            line({{8.3, 14.8}, {9.5, 17.5}, {14.5, 17.5}, {15.7, 14.8}});
            return line({{10, 21}, {14, 21}});
        case Glyph::Numbers:
            painter.drawRoundedRect(QRectF(3.5, 5.5, 8, 13), 4, 4);
            return line({{15.5, 8}, {19, 5.5}, {19, 18.5}});
        case Glyph::Logo: return drawLogo(painter);
        case Glyph::Fold: line({{6, 4}, {12, 9.5}, {18, 4}}); return line({{6, 20}, {12, 14.5}, {18, 20}});
        case Glyph::Error:
        case Glyph::Warning:
        case Glyph::Note: return drawSeverity(painter, glyph);
    }
}

class PaintingEngine final : public QIconEngine {
public:
    explicit PaintingEngine(IconPainting paint) : paint_(std::move(paint)) {}

    QIconEngine* clone() const override { return new PaintingEngine(paint_); }

    void paint(QPainter* painter, const QRect& rect, QIcon::Mode mode, QIcon::State state) override {
        painter->save();
        painter->setRenderHint(QPainter::Antialiasing);
        painter->translate(rect.topLeft());
        painter->scale(rect.width() / kIconUnits, rect.height() / kIconUnits);
        paint_(*painter, mode, state);
        painter->restore();
    }

    QPixmap pixmap(const QSize& size, QIcon::Mode mode, QIcon::State state) override {
        QPixmap image(size);
        image.fill(Qt::transparent);
        QPainter painter(&image);
        paint(&painter, image.rect(), mode, state);
        return image;
    }

private:
    IconPainting paint_;
};

}  // namespace

QIcon paintedIcon(IconPainting paint) {
    return QIcon(new PaintingEngine(std::move(paint)));
}

QIcon icon(Glyph glyph) {
    return paintedIcon([glyph](QPainter& painter, QIcon::Mode mode, QIcon::State state) {
        const Theme& t = theme();
        const QColor enabled = glyph == Glyph::Run ? t.onAccent : state == QIcon::On ? t.accent : t.faint;
        drawGlyph(painter, glyph, mode == QIcon::Disabled ? t.twin : enabled);
    });
}

void GlyphLabel::setGlyph(Glyph glyph) {
    glyph_ = glyph;
    update();
}

void GlyphLabel::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    icon(glyph_).paint(&painter, {0, (height() - width()) / 2, width(), width()});
}

}  // namespace mantissa
