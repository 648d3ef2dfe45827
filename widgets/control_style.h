#pragma once

#include <QProxyStyle>

namespace mantissa {

/// Qt's Fusion style, with check boxes, radio buttons and message icons in the theme's colours. Fusion's own are hard
/// to see on a dark card.
class ControlStyle final : public QProxyStyle {
public:
    ControlStyle() : QProxyStyle("Fusion") {}

    void drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                       const QWidget* widget) const override;
    QIcon standardIcon(StandardPixmap kind, const QStyleOption* option, const QWidget* widget) const override;
};

}  // namespace mantissa
