#include "widgets/control_style.h"

#include <QPainter>
#include <QStyleOption>

#include "widgets/icons.h"
#include "widgets/theme.h"

namespace mantissa {

void ControlStyle::drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                                 const QWidget* widget) const {
    const bool isRound = element == PE_IndicatorRadioButton;
    if (!isRound && element != PE_IndicatorCheckBox && element != PE_IndicatorItemViewItemCheck)
        return QProxyStyle::drawPrimitive(element, option, painter, widget);

    const Theme& t = theme();
    const bool isEnabled = option->state.testFlag(State_Enabled), isOn = option->state.testFlag(State_On);
    const bool isFilled = isOn || option->state.testFlag(State_NoChange);
    const QColor color = !isEnabled ? t.twin : isFilled || option->state.testFlag(State_HasFocus) ? t.accent : t.faint;

    constexpr double kSide = 14;
    const double scale = std::min(option->rect.width(), option->rect.height()) / kSide;
    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    painter->translate(QRectF(option->rect).center());
    painter->scale(scale, scale);
    painter->setPen(QPen(color, 1));
    painter->setBrush(isFilled ? color : t.card);
    const double corner = isRound ? 6.5 : 3;
    painter->drawRoundedRect(QRectF(-6.5, -6.5, 13, 13), corner, corner);
    painter->setPen(QPen(t.onAccent, isRound ? 5.5 : 1.8, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
    if (isOn && isRound)
        painter->drawPoint(QPointF(0, 0));
    else if (isOn)
        painter->drawPolyline(QPolygonF({{-3.2, 0.2}, {-0.9, 2.6}, {3.3, -2.6}}));
    else if (isFilled)
        painter->drawLine(QPointF(-3, 0), QPointF(3, 0));
    painter->restore();
}

QIcon ControlStyle::standardIcon(StandardPixmap kind, const QStyleOption* option, const QWidget* widget) const {
    if (kind == SP_MessageBoxQuestion || kind == SP_MessageBoxWarning) return icon(Glyph::Warning);
    if (kind == SP_MessageBoxInformation) return icon(Glyph::Note);
    return QProxyStyle::standardIcon(kind, option, widget);
}

}  // namespace mantissa
