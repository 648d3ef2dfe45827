#include "widgets/advise/trade_off_chart.h"

#include <QKeyEvent>
#include <QPainter>
#include <algorithm>

#include "engine/runs/exports/csv_cell.h"
#include "widgets/common/chart_axes.h"
#include "widgets/common/controls.h"
#include "widgets/theme.h"

namespace mantissa {

TradeOffChart::TradeOffChart() {
    setWidgetNames(this, "tradeOff", tr("Harm against the share that stays narrow. The arrow keys pick a plan."));
    setProperty("role", "chart");
    setFocusPolicy(Qt::StrongFocus);
    setCursor(Qt::PointingHandCursor);
}

void TradeOffChart::showCurve(const Advice& advice) {
    points_.clear();
    picked_ = 0;
    std::vector<double> harms{0};
    for (const Advice::TradeOff& plan : advice.curve) {
        if (plan.isAdvised) picked_ = points_.size();
        points_.push_back({plan.narrowShare, plan.estimatedHarm, plan.harm, plan.safety});
        harms.insert(harms.end(), {plan.estimatedHarm.value_or(0), plan.harm.value_or(0)});
    }
    std::tie(lowest_, highest_) = paddedRangeOf(harms);
    update();
}

std::string TradeOffChart::csv() const {
    std::string table = "narrow_share,estimated_harm,harm,safety\n";
    const auto cell = [](std::optional<double> harm) { return harm ? csvCell(*harm) : ""; };
    for (const auto& [share, estimated, measured, safety] : points_)
        table += fmt::format("{},{},{},{}\n", csvCell(share), cell(estimated), cell(measured),
                             safety ? kSafeties.of(*safety) : "");
    return table;
}

QRectF TradeOffChart::plotArea() const {
    const int line = fontMetrics().height();
    return QRectF(rect()).adjusted(3.5 * line, 1.6 * line, -1.5 * line, -2.2 * line);
}

QPointF TradeOffChart::positionOf(double narrowShare, double harm) const {
    const QRectF area = plotArea();
    return {area.left() + narrowShare * area.width(),
            area.bottom() - (harm - lowest_) / (highest_ - lowest_) * area.height()};
}

void TradeOffChart::paintAxes(QPainter& painter) const {
    const QRectF area = plotArea();
    const int line = fontMetrics().height();
    for (const double tick : roundTicksWithin(lowest_, highest_, qRound(area.height() / (2.5 * line)))) {
        const double y = positionOf(0, tick).y();
        painter.setPen(theme().grid);
        painter.drawLine(QLineF(area.left(), y, area.right(), y));
        painter.setPen(theme().faint);
        painter.drawText(QRectF(0, y - line, area.left() - 10, 2 * line), Qt::AlignRight | Qt::AlignVCenter,
                         QString::number(100 * tick, 'g', 3) + '%');
    }
    for (int percent = 0; percent <= 100; percent += 25)
        painter.drawText(QRectF(positionOf(percent / 100.0, 0).x() - 2 * line, area.bottom() + 2, 4 * line, line),
                         Qt::AlignCenter, QString::number(percent) + '%');
    painter.drawText(QRectF(area.left(), height() - line, area.width(), line), Qt::AlignCenter,
                     tr("The share of the recipe's arithmetic that stays narrow"));
    painter.drawText(QRectF(0, 0, area.right(), line), Qt::AlignRight,
                     tr("● safe    ◆ inconclusive    ✕ unsafe    ○ estimated"));
}

// A plan that gave no finite harm is marked at the top.
void TradeOffChart::paintPoint(QPainter& painter, const Point& point) const {
    constexpr double kRadius = 4.5;
    if (!point.safety) {
        painter.setPen(QPen(theme().faint, 1.5));
        painter.setBrush(theme().card);
        return painter.drawEllipse(positionOf(point.narrowShare, point.estimated.value_or(0)), kRadius - 1,
                                   kRadius - 1);
    }
    const QPointF at = positionOf(point.narrowShare, point.measured.value_or(highest_)), right(kRadius, 0),
                  down(0, kRadius);
    const QColor color = point.safety == Safety::Safe     ? theme().success
                         : point.safety == Safety::Unsafe ? theme().danger
                                                          : theme().warning;
    painter.setPen(QPen(color, 2));
    painter.setBrush(color);
    if (point.safety == Safety::Safe) return painter.drawEllipse(at, kRadius, kRadius);
    if (point.safety == Safety::Inconclusive)
        return painter.drawPolygon(QPolygonF({at - right, at - down, at + right, at + down}));
    painter.drawLine(at - right - down, at + right + down);
    painter.drawLine(at - right + down, at + right - down);
}

void TradeOffChart::paintEvent(QPaintEvent*) {
    if (points_.empty()) return;
    QPainter painter(this);
    painter.setFont(smallFont());
    const double x = positionOf(points_[picked_].narrowShare, 0).x();
    painter.fillRect(QRectF(x - 9, plotArea().top() - 6, 18, plotArea().height() + 6), theme().tint);
    paintAxes(painter);
    painter.setRenderHint(QPainter::Antialiasing);
    QPolygonF estimates;
    for (const Point& point : points_) {
        if (point.estimated) estimates << positionOf(point.narrowShare, *point.estimated);
    }
    painter.setPen(QPen(theme().faint, 1.5, Qt::DashLine));
    painter.drawPolyline(estimates);
    for (const Point& point : points_) paintPoint(painter, point);
}

void TradeOffChart::pick(size_t index) {
    if (index >= points_.size()) return;
    picked_ = index;
    update();
    Q_EMIT planPicked(index);
}

void TradeOffChart::mousePressEvent(QMouseEvent* event) {
    if (event->button() != Qt::LeftButton) return;
    const auto distance = [&](const Point& point) {
        return std::abs(positionOf(point.narrowShare, 0).x() - event->position().x());
    };
    pick(std::ranges::min_element(points_, {}, distance) - points_.begin());
}

void TradeOffChart::keyPressEvent(QKeyEvent* event) {
    if (event->key() != Qt::Key_Left && event->key() != Qt::Key_Right) return QWidget::keyPressEvent(event);
    pick(event->key() == Qt::Key_Left ? picked_ + 1 : picked_ - 1);
}

}  // namespace mantissa
