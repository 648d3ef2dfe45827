#include "widgets/numbers/block_chart.h"

#include <QPainter>
#include <algorithm>

#include "engine/numerics/number_representation.h"
#include "widgets/common/chart_axes.h"
#include "widgets/common/controls.h"
#include "widgets/theme.h"

namespace mantissa {

BlockChart::BlockChart() {
    setWidgetNames(this, "blockChart", tr("Each number of the block, and what is stored for it"));
    setMinimumSize(260, 130);
}

void BlockChart::showBlock(const QuantizedBlock& block) {
    block_ = block;
    top_ = block.scale * block.quantization.element.largest();
    for (const float value : block.given) top_ = std::max<double>(top_, std::abs(value));
    update();
}

QRectF BlockChart::plotArea() const {
    const double line = fontMetrics().height();
    return QRectF(rect()).adjusted(4 * line, 2 * line, -4 * line, -2 * line);
}

double BlockChart::yOf(double magnitude) const {
    return plotArea().bottom() - plotArea().height() * magnitude / top_;
}

// Levels are drawn from the top down, until they are too close to tell apart.
void BlockChart::paintLevels(QPainter& painter) const {
    constexpr double kClosestPixels = 3;
    const QRectF area = plotArea();
    const double line = fontMetrics().height();
    const Format format = block_.quantization.element;
    const auto label = [&](double y, const QString& stored, const QString& element) {
        painter.setPen(theme().faint);
        painter.drawText(QRectF(0, y - line, area.left() - 6, 2 * line), Qt::AlignRight | Qt::AlignVCenter, stored);
        painter.drawText(QRectF(area.right() + 6, y - line, 4 * line, 2 * line), Qt::AlignVCenter, element);
    };
    label(area.top() - 1.3 * line, tr("Stored"), tr("Element"));
    double drawn = -INFINITY, labelled = -INFINITY;
    for (double element = format.largest();;
         element = roundTo(element * (1 - 1e-9), format, RoundingRule::standard(RoundingMode::TowardZero))) {
        const double y = std::round(yOf(element * block_.scale)) + 0.5;
        if (y - drawn >= kClosestPixels || element == 0) {
            painter.setPen(element == format.largest() || element == 0 ? theme().faint : theme().border);
            painter.drawLine(QLineF(area.left(), drawn = y, area.right(), y));
            if (element == 0 || (y - labelled >= line && area.bottom() - y >= line))
                label(labelled = y, QString::number(element * block_.scale, 'g', 4), QString::number(element));
        }
        if (element == 0) break;
    }
}

void BlockChart::paintEvent(QPaintEvent*) {
    if (block_.given.empty() || !(top_ > 0)) return;
    QPainter painter(this);
    painter.setFont(smallFont());
    paintLevels(painter);
    const QRectF area = plotArea();
    painter.setPen(theme().faint);
    painter.drawText(QRectF(0, area.bottom(), width(), height() - area.bottom()), Qt::AlignCenter,
                     tr("Magnitudes. A dot is the number, and its bar is what is stored."));
    painter.setRenderHint(QPainter::Antialiasing);
    const double pitch = area.width() / static_cast<double>(block_.given.size()),
                 thickness = std::min(0.6 * pitch, 36.0);
    const double largest = block_.scale * block_.quantization.element.largest();
    for (size_t i = 0; i < block_.given.size(); ++i) {
        const double x = area.left() + (static_cast<double>(i) + 0.5) * pitch, given = std::abs(block_.given[i]);
        painter.fillRect(QRectF(QPointF(x - thickness / 2, yOf(std::abs(block_.stored[i]))),
                                QPointF(x + thickness / 2, area.bottom())),
                         theme().colorOf(block_.quantization.element));
        const bool isLost = (given > 0 && block_.stored[i] == 0) || given > largest * (1 + 1e-6);
        painter.setPen(QPen(theme().card, 1.5));
        painter.setBrush(isLost ? theme().danger : theme().text);
        painter.drawEllipse(QPointF(x, yOf(given)), 4.5, 4.5);
    }
}

}  // namespace mantissa
