#include "widgets/compare/sweep_chart.h"

#include <QPainter>
#include <cmath>

#include "engine/runs/exports/csv_cell.h"
#include "widgets/common/chart_axes.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/result_text.h"
#include "widgets/theme.h"

namespace mantissa {

SweepChart::SweepChart() {
    setWidgetNames(this, "sweepChart", tr("The result against the swept value"));
    setProperty("role", "chart");
    setFocusPolicy(Qt::StrongFocus);
}

void SweepChart::showSweep(const Comparison& comparison, const SweepCurves& sweep,
                           const std::vector<SeriesStyle>& styles) {
    std::optional<Metric> metric;
    for (const ComparedRun& run : comparison.runs) {
        if (!run.log.validations.empty()) metric = mostReadableMetric(run.log.validations.back());
    }
    title_ = tr("%1 against %2").arg(metric ? describeMetric(*metric) : tr("Training loss"), qs(sweep.key));
    const auto scoresOf = [&](const SeedGroup& group, bool ofTwin) {
        if (!metric) return ofTwin ? std::vector<double>{} : group.scores;
        return comparison.collect(group, [&](const RunLog& run) {
            const std::optional<double> score = finalMetric(run, metric->name(), ofTwin);
            return run.totals.status != RunStatus::Failed && std::isfinite(score.value_or(NAN)) ? score : std::nullopt;
        });
    };
    values_ = sweep.values;
    curves_.clear();
    for (int slot = 0; const SweepCurves::Curve& swept : sweep.curves) {
        Curve own{{qs(swept.name), slot++}}, twin{SeriesStyle::twin()};
        for (const auto& [value, group] : swept.groups) {
            own.points.push_back({value, scoresOf(comparison.groups[group], false),
                                  sweep.curves.size() == 1 ? styles[group] : own.style});
            if (auto scores = scoresOf(comparison.groups[group], true); !scores.empty())
                twin.points.push_back({value, std::move(scores), twin.style});
        }
        curves_.insert(curves_.begin(), std::move(twin));
        curves_.push_back(std::move(own));
    }
    std::vector<double> all;
    for (const Curve& curve : curves_) {
        for (const Point& point : curve.points) std::ranges::copy(point.scores, std::back_inserter(all));
    }
    std::tie(lowest_, highest_) = paddedRangeOf(all);
    update();
}

QRectF SweepChart::plotArea() const {
    const int line = fontMetrics().height();
    return QRectF(rect()).adjusted(5 * line, 1.5 * line, -line, -line - 4);
}

QPointF SweepChart::positionOf(size_t value, double score) const {
    const QRectF area = plotArea();
    return {area.left() + (static_cast<double>(value) + 0.5) / static_cast<double>(values_.size()) * area.width(),
            area.bottom() - (score - lowest_) / (highest_ - lowest_) * area.height()};
}

void SweepChart::drawAxes(QPainter& painter) const {
    const QRectF area = plotArea();
    const int line = fontMetrics().height();
    for (const double tick : roundTicksWithin(lowest_, highest_, qRound(area.height() / (2.5 * line)))) {
        const double y = positionOf(0, tick).y();
        painter.setPen(theme().grid);
        painter.drawLine(QLineF(area.left(), y, area.right(), y));
        painter.setPen(theme().faint);
        painter.drawText(QRectF(0, y - line, area.left() - 6, 2 * line), Qt::AlignRight | Qt::AlignVCenter,
                         qs(describeQuantity(tick)));
    }
    painter.setPen(theme().faint);
    double taken = 0;
    for (size_t i = 0; i < values_.size(); ++i) {
        const double width = fontMetrics().horizontalAdvance(qs(values_[i])) + 8,
                     left = positionOf(i, 0).x() - width / 2;
        if (left < taken) continue;
        painter.drawText(QRectF(left, area.bottom() + 3, width, line), Qt::AlignCenter, qs(values_[i]));
        taken = left + width;
    }
    double right = area.right();
    for (auto curve = curves_.rbegin(); curve != curves_.rend(); ++curve) {
        if (curves_.size() > 2 || curve->style.isTwin) {
            right -= fontMetrics().horizontalAdvance(curve->style.name);
            painter.drawText(QPointF(right, line), curve->style.name);
            curve->style.drawMarker(painter, {right - 10, 0.7 * line}, 4);
            right -= 30;
        }
        if (curve->style.isTwin) break;
    }
}

void SweepChart::drawCurve(QPainter& painter, const Curve& curve) const {
    QPen pen = curve.style.pen();
    if (curves_.size() == 2 && !curve.style.isTwin) pen.setColor(theme().faint);  // Its points have their own colours.
    std::optional<QPointF> previous;
    for (const Point& point : curve.points) {
        const auto here =
            point.scores.empty() ? std::nullopt : std::optional(positionOf(point.value, meanOf(point.scores)));
        painter.setPen(pen);
        if (previous && here) painter.drawLine(*previous, *here);
        previous = here;
    }
    for (const Point& point : curve.points) {
        if (point.scores.empty()) {
            painter.setPen(theme().danger);
            const QPointF top = positionOf(point.value, highest_);
            painter.drawText(QRectF(top, top), Qt::AlignHCenter | Qt::TextDontClip, tr("✗ no result"));
            continue;
        }
        const auto [lowest, highest] = std::ranges::minmax(point.scores);
        painter.setPen(QPen(point.style.color(), point.style.pen().widthF()));
        painter.drawLine(positionOf(point.value, lowest), positionOf(point.value, highest));
        point.style.drawMarker(painter, positionOf(point.value, meanOf(point.scores)), 4.5);
    }
}

void SweepChart::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    drawAxes(painter);
    painter.setRenderHint(QPainter::Antialiasing);
    for (const Curve& curve : curves_) drawCurve(painter, curve);
}

std::string SweepChart::csv() const {
    std::string table = "series,value,score\n";
    for (const Curve& curve : curves_) {
        for (const Point& point : curve.points) {
            for (const double score : point.scores)
                table += fmt::format("{},{},{}\n", csvCell(curve.style.name.toStdString()),
                                     csvCell(values_[point.value]), csvCell(score));
        }
    }
    return table;
}

}  // namespace mantissa
