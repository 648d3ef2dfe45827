#include "widgets/model/graph/diagram_painter.h"

#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"
#include "widgets/icons.h"
#include "widgets/probes/color_scale.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr double kCornerRadius = 8;

QFont withPixelSize(QFont font, int pixels, QFont::Weight weight) {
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
      boldFont_(withPixelSize(font, 13, QFont::DemiBold)),
      normalFont_(withPixelSize(font, 12, QFont::Normal)),
      smallFont_(withPixelSize(font, 11, QFont::Normal)),
      showsDetail_(painter.transform().m11() > 0.3) {
    painter.setRenderHint(QPainter::Antialiasing, painter.transform().m11() > 0.1);
}

void DiagramPainter::drawText(const QRectF& area, Qt::Alignment alignment, const QString& text, const QFont& font,
                              const QColor& color, Qt::TextElideMode elision) {
    if (!showsDetail_) return;
    painter_.setFont(font);
    painter_.setPen(color);
    painter_.drawText(area, static_cast<int>(alignment | Qt::AlignVCenter) | Qt::TextSingleLine | Qt::TextDontClip,
                      QFontMetricsF(font).elidedText(text, elision, area.width()));
}

// It is opaque, as a tint would add up to grey where modules are nested deeply.
void DiagramPainter::fillFrame(const Frame& frame) {
    painter_.setPen(Qt::NoPen);
    painter_.setBrush(blend(theme().card, theme().faint, 0.055));
    painter_.drawRoundedRect(frame.rect, kCornerRadius + 4, kCornerRadius + 4);
}

void DiagramPainter::drawFrame(const Frame& frame) {
    painter_.setPen(theme().border);
    painter_.setBrush(Qt::NoBrush);
    painter_.drawRoundedRect(frame.rect, kCornerRadius + 4, kCornerRadius + 4);
    const QRectF handle = frame.handle();
    icon(Glyph::Fold).paint(&painter_, handle.adjusted(2, 2, -2, -2).toRect());
    painter_.save();
    painter_.translate(handle.bottomLeft());
    painter_.rotate(-90);
    drawText({handle.height() - frame.rect.height(), 0, frame.rect.height() - handle.height() - 2, handle.width()},
             Qt::AlignRight, frame.title, smallFont_, theme().faint);
    painter_.restore();
}

void DiagramPainter::drawLink(const Link& link, bool highlighted) {
    const QColor color = highlighted    ? theme().accent
                         : theme().dark ? theme().twin.lighter(125)
                                        : theme().twin.darker(120);
    painter_.strokePath(link.path,
                        QPen(color, highlighted ? 3 : 1.5, link.wire.port == kMainPort ? Qt::SolidLine : Qt::DashLine));
    if (!showsDetail_) return;
    const QPointF tip = link.path.currentPosition();
    painter_.setPen(Qt::NoPen);
    painter_.setBrush(color);
    painter_.drawPolygon(QPolygonF({tip, tip + QPointF(-4, -6), tip + QPointF(4, -6)}));
}

void DiagramPainter::drawCast(const Link& link, bool withLabel) {
    if (!link.cast) return;
    const auto& [from, to] = *link.cast;
    const QPointF centre = link.castPosition - QPointF(0, 1), across(7, 0), up(0, 7);
    painter_.setPen(QPen(theme().card, 1));
    for (const auto& [color, tip] : {std::pair{colorOf(from), centre - up}, {colorOf(to), centre + up}}) {
        painter_.setBrush(color);
        painter_.drawPolygon(QPolygonF({centre - across, tip, centre + across}));
    }
    if (withLabel)
        drawText({centre.x() - 162, centre.y() - 8, 150, 16}, Qt::AlignRight, QObject::tr("to %1").arg(qs(to.name())),
                 smallFont_, colorOf(to));
}

void DiagramPainter::drawBox(const NodeBox& box, bool highlighted) {
    const Theme& t = theme();
    const QColor color = colorOf(box.format), edge = box.severity == Severity::Error ? t.danger : color;
    painter_.setBrush(t.card);
    if (box.isBlock) {
        painter_.setPen(QPen(edge, 0.6));
        for (const double depth : {6.0, 3.0})
            painter_.drawRoundedRect(box.rect.translated(depth, -depth * 0.7), kCornerRadius, kCornerRadius);
    }
    if (highlighted) {
        painter_.setPen(QPen(t.accent, 2));
        painter_.setBrush(t.tint);
        painter_.drawRoundedRect(box.rect.adjusted(-4, -4, 4, 4), kCornerRadius + 3, kCornerRadius + 3);
    }
    painter_.setPen(QPen(edge, 1.2, box.severity == Severity::Error ? Qt::DashLine : Qt::SolidLine));
    painter_.setBrush(blend(t.card, color, showsDetail_ ? 0.07 : 0.5));
    painter_.drawRoundedRect(box.rect, kCornerRadius, kCornerRadius);
    if (!showsDetail_) return;
    drawCaption(box);
    drawPorts(box, color);
    if (box.severity) {
        icon(box.severity == Severity::Error ? Glyph::Error : Glyph::Warning)
            .paint(&painter_, QRectF(box.rect.topRight() - QPointF(11, 9), QSizeF(18, 18)).toRect());
    }
}

void DiagramPainter::drawCaption(const NodeBox& box) {
    const Theme& t = theme();
    const QRectF upper(box.rect.left() + 10, box.rect.top() + 4, box.rect.width() - 20, 18),
        lower = upper.translated(0, 20);
    const double shapeWidth = std::min(QFontMetricsF(normalFont_).horizontalAdvance(box.shape) + 1, upper.width() / 2);
    drawText(upper.adjusted(0, 0, -shapeWidth - 6, 0), Qt::AlignLeft, box.title, boldFont_, t.text, Qt::ElideLeft);
    drawText(upper.adjusted(upper.width() - shapeWidth, 0, 0, 0), Qt::AlignRight, box.shape, normalFont_, t.text);
    if (box.severity == Severity::Error)
        return drawText(lower, Qt::AlignLeft, box.problems.front(), smallFont_, t.danger);

    const QString name = box.severalPolicies ? QObject::tr("several policies")
                         : box.policy        ? qs(box.policy->name())
                         : box.format        ? qs(box.format->name())
                                             : QObject::tr("integer");
    QRectF pill = box.policyBadgeRect().adjusted(0, 2, 0, -2);
    pill.setLeft(std::max(pill.left(), pill.right() - QFontMetricsF(smallFont_).horizontalAdvance(name) - 13));
    const QColor color = box.severalPolicies ? t.faint : colorOf(box.format);
    if (box.policy) {
        painter_.setPen(Qt::NoPen);
        painter_.setBrush(blend(t.card, color, box.ownPolicy ? 1 : 0.17));
        painter_.drawRoundedRect(pill, pill.height() / 2, pill.height() / 2);
    }
    drawText(pill.adjusted(6, 0, -6, 0), Qt::AlignHCenter, name, smallFont_,
             box.ownPolicy ? t.card
             : t.dark      ? color
                           : color.darker(115));
    drawText({lower.topLeft(), QPointF(pill.left() - 3, lower.bottom())}, Qt::AlignLeft, box.kind, smallFont_, t.faint);
}

void DiagramPainter::drawPorts(const NodeBox& box, const QColor& color) {
    painter_.setPen(QPen(color, 1.2));
    painter_.setBrush(box.isOutput ? color : theme().card);
    painter_.drawEllipse(box.outputPort(), 3.5, 3.5);
    if (box.isOutput)
        drawText({box.outputPort() + QPointF(-112, 5), QSizeF(100, 16)}, Qt::AlignRight, QObject::tr("output"),
                 smallFont_, theme().faint);
}

void DiagramPainter::drawRange(const NodeBox& box, const ValueRange& range) {
    drawText({box.outputPort() + QPointF(12, 6), QSizeF(150, 16)}, Qt::AlignLeft, describeRange(range), normalFont_,
             range.notFinite > 0 ? theme().danger : theme().text);
}

void DiagramPainter::drawHeat(const NodeBox& box, const std::optional<Heat>& heat) {
    const QColor fill = heat ? ColorScale::colorOf(heat->level) : theme().card;
    const QColor textColor = !heat ? theme().faint : textColorOn(fill);
    painter_.setPen(QPen(theme().twin, 1.2));
    painter_.setBrush(fill);
    painter_.drawRoundedRect(box.rect, kCornerRadius, kCornerRadius);
    const QRectF upper(box.rect.left() + 10, box.rect.top() + 4, box.rect.width() - 20, 18),
        lower = upper.translated(0, 20);
    drawText(upper.adjusted(0, 0, -70, 0), Qt::AlignLeft, box.title, boldFont_, textColor, Qt::ElideLeft);
    drawText(upper, Qt::AlignRight, heat ? heat->text : "–", boldFont_, textColor);
    drawText(lower, Qt::AlignLeft, box.kind, smallFont_, textColor);
    if (showsDetail_) drawPorts(box, theme().twin);
}

void DiagramPainter::drawMark(const NodeBox& box, const LayerMark& mark) {
    const QColor color = mark.isFault ? theme().danger : theme().text;
    painter_.setPen(QPen(color, showsDetail_ ? 2.4 : 10));
    painter_.setBrush(Qt::NoBrush);
    painter_.drawRoundedRect(box.rect, kCornerRadius, kCornerRadius);
    if (!showsDetail_) return;
    const double width = std::min(QFontMetricsF(smallFont_).horizontalAdvance(mark.text) + 14, 1.6 * box.rect.width());
    const QRectF tab(box.rect.left() + 6, box.rect.top() - 13, width, 16);
    painter_.setPen(Qt::NoPen);
    painter_.setBrush(color);
    painter_.drawRoundedRect(tab, 5, 5);
    drawText(tab.adjusted(6, 0, -6, 0), Qt::AlignLeft, mark.text, smallFont_, theme().card, Qt::ElideLeft);
}

void DiagramPainter::drawPendingWire(QPointF from, QPointF to) {
    painter_.strokePath(wirePath({from, to}), QPen(theme().accent, 2, Qt::DashLine));
}

}  // namespace mantissa
