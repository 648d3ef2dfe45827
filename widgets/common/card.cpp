#include "widgets/common/card.h"

#include <QApplication>
#include <QPainter>

#include "widgets/common/labels.h"
#include "widgets/theme.h"

namespace mantissa {

Card::Card(const QString& heading) {
    setProperty("role", "card");
    body_->setContentsMargins(12, 9, 12, 6);
    body_->setSpacing(4);
    body_->addLayout(header_);
    if (!heading.isEmpty()) header_->addWidget(heading_ = makeElidedLabel(heading, "heading"));
}

void Card::outlineWhileFocused(const QWidget* part) {
    connect(qApp, &QApplication::focusChanged, body_, [this, part](const QWidget* old, const QWidget* focused) {
        if (old != part && focused != part) return;
        isOutlined_ = focused == part;
        update();
    });
}

void Card::paintEvent(QPaintEvent* event) {
    constexpr double kRadius = 9;
    QFrame::paintEvent(event);
    if (!isOutlined_) return;
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(theme().accent, 2));
    painter.drawRoundedRect(QRectF(rect()).adjusted(1, 1, -1, -1), kRadius, kRadius);
}

}  // namespace mantissa
