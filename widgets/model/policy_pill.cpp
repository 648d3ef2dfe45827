#include "widgets/model/policy_pill.h"

#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr int kPadding = 20;

}  // namespace

void paintPolicyPill(QPainter& painter, const QRect& area, const QFont& font, const Policy& policy, bool solid) {
    const QString name = qs(policy.name());
    const QFontMetricsF metrics(font);
    QRectF pill(area.left(), 0, metrics.horizontalAdvance(name) + kPadding, metrics.height() + 6);
    pill.moveTop(area.top() + (area.height() - pill.height()) / 2);
    const QColor color = theme().colorOf(policy.displayFormat());
    QColor fill = color;
    fill.setAlpha(solid ? 255 : 28);

    painter.save();
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.setBrush(fill);
    painter.drawRoundedRect(pill, pill.height() / 2, pill.height() / 2);
    painter.setFont(font);
    painter.setPen(solid ? theme().card : theme().dark ? color : color.darker(115));
    painter.drawText(pill, Qt::AlignCenter, name);
    painter.restore();
}

QSize PolicyPill::sizeHint() const {
    return {fontMetrics().horizontalAdvance(qs(policy_.name())) + kPadding + 1, fontMetrics().height() + 8};
}

void PolicyPill::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    paintPolicyPill(painter, rect(), font(), policy_, false);
}

}  // namespace mantissa
