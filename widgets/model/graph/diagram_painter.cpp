#include "widgets/model/graph/diagram_painter.h"

#include "widgets/icons.h"
#include "widgets/parts.h"
#include "widgets/probes/shading.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr double kCorner = 8;

QFont sized(QFont font, int pixels, QFont::Weight weight) {
    font.setPixelSize(pixels);
    font.setWeight(weight);
    font.setHintingPreference(QFont::PreferNoHinting);
    return font;
}

QColor colorOf(const std::optional<Format>& format) {
    return format ? theme().colorOf(*format) : theme().twin;
}

}  // namespace

DiagramPainter::DiagramPainter(QPainter& painter, const QFont& font)
    : painter_(painter),
      strong_(sized(font, 13, QFont::DemiBold)),
      plain_(sized(font, 12, QFont::Normal)),
      small_(sized(font, 11, QFont::Normal)),
      legible_(painter.transform().m11() > 0.3) {
    painter.setRenderHint(QPainter::Antialiasing, painter.transform().m11() > 0.1);
}

void DiagramPainter::drawWords(const QRectF& area, Qt::Alignment side, const QString& words, const QFont& font,
                               const QColor& color) {
    if (!legible_) return;
    painter_.setFont(font);
    painter_.setPen(color);
    painter_.drawText(area, static_cast<int>(side | Qt::AlignVCenter) | Qt::TextSingleLine | Qt::TextDontClip,
                      QFontMetricsF(font).elidedText(words, Qt::ElideRight, area.width()));
}

void DiagramPainter::drawFrame(const Frame& frame) {
    QColor fill = theme().faint;
    fill.setAlpha(14);
    painter_.setPen(theme().border);
    painter_.setBrush(fill);
    painter_.drawRoundedRect(frame.rect, kCorner + 4, kCorner + 4);
    const QRectF handle = frame.handle();
    icon(Glyph::Fold).paint(&painter_, handle.adjusted(2, 2, -2, -2).toRect());
    painter_.save();
    painter_.translate(handle.bottomLeft());
    painter_.rotate(-90);
    drawWords({handle.height() - frame.rect.height(), 0, frame.rect.height() - handle.height() - 2, handle.width()},
              Qt::AlignRight, frame.title, small_, theme().faint);
    painter_.restore();
}

void DiagramPainter::drawLink(const Link& link, bool marked) {
    const QColor color = marked ? theme().accent : theme().dark ? theme().twin.lighter(125) : theme().twin.darker(120);
    painter_.strokePath(link.path,
                        QPen(color, marked ? 3 : 1.5, link.wire.port == kMainPort ? Qt::SolidLine : Qt::DashLine));
    if (!legible_) return;
    const QPointF tip = link.path.currentPosition();
    painter_.setPen(Qt::NoPen);
    painter_.setBrush(color);
    painter_.drawPolygon(QPolygonF({tip, tip + QPointF(-4, -6), tip + QPointF(4, -6)}));
}

void DiagramPainter::drawCast(const Link& link, bool withWords) {
    if (!link.cast) return;
    const auto& [from, to] = *link.cast;
    const QPointF centre = link.mark - QPointF(0, 1), across(7, 0), up(0, 7);
    painter_.setPen(QPen(theme().card, 1));
    for (const auto& [color, tip] : {std::pair{colorOf(from), centre - up}, {colorOf(to), centre + up}}) {
        painter_.setBrush(color);
        painter_.drawPolygon(QPolygonF({centre - across, tip, centre + across}));
    }
    if (withWords)
        drawWords({centre.x() - 162, centre.y() - 8, 150, 16}, Qt::AlignRight, QObject::tr("to %1").arg(qs(to.name())),
                  small_, colorOf(to));
}

void DiagramPainter::drawBox(const NodeBox& box, bool marked) {
    const Theme& t = theme();
    const QColor color = colorOf(box.format), edge = box.trouble == Severity::Error ? t.danger : color;
    painter_.setBrush(t.card);
    if (box.isBlock) {
        painter_.setPen(QPen(edge, 0.6));
        for (const double depth : {6.0, 3.0})
            painter_.drawRoundedRect(box.rect.translated(depth, -depth * 0.7), kCorner, kCorner);
    }
    if (marked) {
        painter_.setPen(QPen(t.accent, 2));
        painter_.setBrush(t.tint);
        painter_.drawRoundedRect(box.rect.adjusted(-4, -4, 4, 4), kCorner + 3, kCorner + 3);
    }
    painter_.setPen(QPen(edge, 1.2, box.trouble == Severity::Error ? Qt::DashLine : Qt::SolidLine));
    painter_.setBrush(mixed(t.card, color, legible_ ? 0.07 : 0.5));
    painter_.drawRoundedRect(box.rect, kCorner, kCorner);
    if (!legible_) return;
    drawCaption(box);
    drawPorts(box, color);
    if (box.trouble) {
        icon(box.trouble == Severity::Error ? Glyph::Error : Glyph::Warning)
            .paint(&painter_, QRectF(box.rect.topRight() - QPointF(11, 9), QSizeF(18, 18)).toRect());
    }
}

void DiagramPainter::drawCaption(const NodeBox& box) {
    const Theme& t = theme();
    const QRectF upper(box.rect.left() + 10, box.rect.top() + 4, box.rect.width() - 20, 18),
        lower = upper.translated(0, 20);
    const double shapeWidth = std::min(QFontMetricsF(plain_).horizontalAdvance(box.shape) + 1, upper.width() / 2);
    drawWords(upper.adjusted(0, 0, -shapeWidth - 6, 0), Qt::AlignLeft, box.title, strong_, t.text);
    drawWords(upper.adjusted(upper.width() - shapeWidth, 0, 0, 0), Qt::AlignRight, box.shape, plain_, t.text);
    if (box.trouble == Severity::Error) return drawWords(lower, Qt::AlignLeft, box.problems.front(), small_, t.danger);

    const QString name = box.severalPolicies ? QObject::tr("several policies")
                         : box.policy        ? qs(box.policy->name())
                         : box.format        ? qs(box.format->name())
                                             : QObject::tr("integer");
    QRectF pill = box.policyArea().adjusted(0, 2, 0, -2);
    pill.setLeft(std::max(pill.left(), pill.right() - QFontMetricsF(small_).horizontalAdvance(name) - 13));
    const QColor color = box.severalPolicies ? t.faint : colorOf(box.format);
    if (box.policy) {
        painter_.setPen(Qt::NoPen);
        painter_.setBrush(mixed(t.card, color, box.ownPolicy ? 1 : 0.17));
        painter_.drawRoundedRect(pill, pill.height() / 2, pill.height() / 2);
    }
    drawWords(pill.adjusted(6, 0, -6, 0), Qt::AlignHCenter, name, small_,
              box.ownPolicy ? t.card
              : t.dark      ? color
                            : color.darker(115));
    drawWords({lower.topLeft(), QPointF(pill.left() - 3, lower.bottom())}, Qt::AlignLeft, box.kind, small_, t.faint);
}

void DiagramPainter::drawPorts(const NodeBox& box, const QColor& color) {
    painter_.setPen(QPen(color, 1.2));
    painter_.setBrush(box.isOutput ? color : theme().card);
    painter_.drawEllipse(box.outlet(), 3.5, 3.5);
    if (box.isOutput)
        drawWords({box.outlet() + QPointF(-112, 5), QSizeF(100, 16)}, Qt::AlignRight, QObject::tr("output"), small_,
                  theme().faint);
}

void DiagramPainter::drawRange(const NodeBox& box, const ValueRange& range) {
    drawWords({box.outlet() + QPointF(12, 6), QSizeF(150, 16)}, Qt::AlignLeft, describeRange(range), plain_,
              range.notFinite > 0 ? theme().danger : theme().text);
}

void DiagramPainter::drawHeat(const NodeBox& box, const std::optional<Heat>& heat) {
    const QColor fill = heat ? Shading::colorOf(heat->level) : theme().card;
    const QColor ink = !heat ? theme().faint : qGray(fill.rgb()) > 140 ? QColor(0x1B2330) : QColor(Qt::white);
    painter_.setPen(QPen(theme().twin, 1.2));
    painter_.setBrush(fill);
    painter_.drawRoundedRect(box.rect, kCorner, kCorner);
    const QRectF upper(box.rect.left() + 10, box.rect.top() + 4, box.rect.width() - 20, 18),
        lower = upper.translated(0, 20);
    drawWords(upper.adjusted(0, 0, -70, 0), Qt::AlignLeft, box.title, strong_, ink);
    drawWords(upper, Qt::AlignRight, heat ? heat->words : "–", strong_, ink);
    drawWords(lower, Qt::AlignLeft, box.kind, small_, ink);
    if (legible_) drawPorts(box, theme().twin);
}

void DiagramPainter::drawLooseWire(QPointF from, QPointF to) {
    painter_.strokePath(wirePath({from, to}), QPen(theme().accent, 2, Qt::DashLine));
}

}  // namespace mantissa
