#include "widgets/numbers/range_chart.h"

#include <QPainter>
#include <algorithm>
#include <cmath>

#include "widgets/common/number_text.h"
#include "widgets/numbers/format_table.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

// These are powers of ten. The axis spans float32's range.
constexpr int kMinPower = -45, kMaxPower = 39, kTickEvery = 15;

}  // namespace

RangeChart::RangeChart() {
    setAccessibleName(tr("The range of each format"));
    setMinimumSize(300, 130);
}

void RangeChart::showNumber(double number, const std::vector<Format>& formats) {
    number_ = number;
    formats_ = formats;
    update();
}

QRectF RangeChart::plotArea() const {
    return QRectF(rect()).adjusted(fontMetrics().horizontalAdvance("float8_e4m3fn") + 8, 8, 0,
                                   -2 * fontMetrics().height());
}

double RangeChart::xOf(double magnitude) const {
    const double fraction = (std::log10(magnitude) - kMinPower) / (kMaxPower - kMinPower);
    const QRectF area = plotArea();
    const double label = fontMetrics().horizontalAdvance("3.4e+38") + 2;
    return std::clamp(area.left() + label + (area.width() - 2 * label) * fraction, area.left(), area.right());
}

void RangeChart::paintAxis(QPainter& painter) const {
    const QRectF area = plotArea();
    const double line = fontMetrics().height();
    const int every = xOf(std::pow(10, kTickEvery)) - xOf(1) < 2 * line ? 2 * kTickEvery : kTickEvery;
    for (int power = kMinPower / every * every; power <= kMaxPower; power += every) {
        const double x = std::round(xOf(std::pow(10, power))) + 0.5;
        painter.setPen(theme().grid);
        painter.drawLine(QLineF(x, area.top(), x, area.bottom()));
        painter.setPen(theme().faint);
        painter.drawText(QRectF(x - 40, area.bottom(), 80, line), Qt::AlignCenter,
                         power == 0 ? "1" : "10" + superscript(power));
    }
    painter.drawText(QRectF(0, area.bottom() + line, width(), line), Qt::AlignCenter,
                     tr("Magnitude. The pale part is subnormal."));
}

void RangeChart::paintFormat(QPainter& painter, Format format, const QRectF& row) const {
    const double low = xOf(format.smallestSubnormal()), normal = xOf(format.smallestNormal()),
                 high = xOf(format.largest());
    const double thickness = std::min(12.0, row.height() * 0.6), top = row.center().y() - thickness / 2;
    QColor pale = theme().colorOf(format);
    pale.setAlpha(80);
    painter.fillRect(QRectF(low, top, normal - low, thickness), pale);
    painter.fillRect(QRectF(normal, top, high - normal, thickness), theme().colorOf(format));
    painter.setPen(theme().text);
    painter.drawText(QRectF(0, row.top(), row.left(), row.height()), Qt::AlignVCenter, titleOf(format));
    if (format == kFloat64) return;  // Both ends of its range are off the axis.
    painter.setPen(theme().faint);
    painter.drawText(QRectF(low - 104, row.top(), 100, row.height()), Qt::AlignRight | Qt::AlignVCenter,
                     QString::number(format.smallestSubnormal(), 'g', 2));
    painter.drawText(QRectF(high + 4, row.top(), 100, row.height()), Qt::AlignVCenter,
                     QString::number(format.largest(), 'g', format.largest() < 1e6 ? 6 : 2));
}

void RangeChart::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    QFont small = font();
    small.setPointSizeF(small.pointSizeF() - 1);
    painter.setFont(small);
    paintAxis(painter);
    const QRectF area = plotArea();
    QRectF row(area.topLeft(),
               QSizeF(area.width(), area.height() / std::max<double>(1, static_cast<double>(formats_.size()))));
    for (const Format format : formats_) {
        paintFormat(painter, format, row);
        row.translate(0, row.height());
    }
    if (number_ == 0 || !std::isfinite(number_)) return;
    const double x = xOf(std::abs(number_));
    painter.setPen(QPen(theme().card, 3.5));
    painter.drawLine(QLineF(x, area.top(), x, area.bottom()));
    painter.setPen(QPen(theme().text, 1.2));
    painter.drawLine(QLineF(x, area.top(), x, area.bottom()));
    painter.setBrush(theme().text);
    painter.drawPolygon(QPolygonF({{x - 4, 1}, {x + 4, 1}, {x, area.top()}}));
}

}  // namespace mantissa
