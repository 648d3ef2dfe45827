#include "widgets/predict/prediction_scatter.h"

#include <QPainter>
#include <cmath>

#include "engine/diagnostics/findings.h"
#include "engine/runs/exports/csv_cell.h"
#include "widgets/common/chart_axes.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

PredictionScatter::PredictionScatter(std::vector<float> actual, std::vector<float> predicted, SeriesStyle style)
    : actual_(std::move(actual)), predicted_(std::move(predicted)), style_(std::move(style)) {
    setWidgetNames(this, "scatter", tr("Predicted against actual, for %1").arg(style_.name));
    setProperty("role", "chart");
    setFocusPolicy(Qt::StrongFocus);
    setToolTip(tr("A perfect prediction lies on the diagonal. One that is not finite is a cross along the top."));
    std::tie(lowest_, highest_) = paddedRangeOf({actual_.begin(), actual_.end()});
}

QRectF PredictionScatter::plotArea() const {
    const int line = fontMetrics().height();
    return QRectF(rect()).adjusted(4.5 * line, line + 4, -line, -2 * line - 4);
}

QPointF PredictionScatter::positionOf(double actual, double predicted) const {
    const auto shareOf = [this](double value) {
        return std::clamp((value - lowest_) / (highest_ - lowest_), 0.0, 1.0);
    };
    const QRectF area = plotArea();
    return area.bottomLeft() + QPointF(shareOf(actual) * area.width(), -shareOf(predicted) * area.height());
}

void PredictionScatter::drawAxes(QPainter& painter) const {
    const QRectF area = plotArea();
    const double line = fontMetrics().height();
    for (const double tick : roundTicksWithin(lowest_, highest_, qRound(area.width() / (6 * line)))) {
        const QPointF at = positionOf(tick, tick);
        const QString text = qs(describeQuantity(tick));
        painter.setPen(theme().grid);
        painter.drawLine(QLineF(area.left(), at.y(), area.right(), at.y()));
        painter.drawLine(QLineF(at.x(), area.top(), at.x(), area.bottom()));
        painter.setPen(theme().faint);
        painter.drawText(QRectF(0, at.y() - line, area.left() - 6, 2 * line), Qt::AlignRight | Qt::AlignVCenter, text);
        const double half = fontMetrics().horizontalAdvance(text) / 2.0 + 1;
        if (at.x() + half <= width())
            painter.drawText(QRectF(at.x() - half, area.bottom() + 2, 2 * half, line), Qt::AlignCenter, text);
    }
    painter.setPen(theme().faint);
    painter.drawText(QRectF(0, 0, area.left() - 6, line), Qt::AlignRight | Qt::TextDontClip, tr("Predicted"));
    painter.drawText(QRectF(area.left(), area.bottom() + line + 3, area.width(), line), Qt::AlignCenter, tr("Actual"));
    painter.setPen(QPen(theme().faint, 1, Qt::DashLine));
    painter.drawLine(area.bottomLeft(), area.topRight());
}

void PredictionScatter::paintEvent(QPaintEvent*) {
    constexpr size_t kMaxDots = 3000;
    QPainter painter(this);
    drawAxes(painter);
    painter.setRenderHint(QPainter::Antialiasing);
    const size_t stride = actual_.size() / kMaxDots + 1;
    QPolygonF dots;
    painter.setPen(theme().danger);
    for (size_t i = 0, crosses = 0; i < actual_.size(); ++i) {
        if (!std::isfinite(actual_[i])) continue;
        if (std::isfinite(predicted_[i])) {
            if (i % stride == 0) dots << positionOf(actual_[i], predicted_[i]);
        } else if (crosses++ < kMaxDots) {
            const QPointF at = positionOf(actual_[i], highest_);
            for (const QPointF arm : {QPointF(3, 3), QPointF(3, -3)}) painter.drawLine(at - arm, at + arm);
        }
    }
    QColor color = style_.isTwin ? theme().faint : style_.color();
    color.setAlpha(dots.size() > 300 ? 110 : 190);
    painter.setPen(QPen(color, 4, Qt::SolidLine, Qt::RoundCap));
    painter.drawPoints(dots);
}

std::string PredictionScatter::csv() const {
    std::string table = "actual,predicted\n";
    for (size_t i = 0; i < actual_.size(); ++i)
        table += csvCell(double{actual_[i]}) + ',' + csvCell(double{predicted_[i]}) + '\n';
    return table;
}

}  // namespace mantissa
