#include "widgets/compare/gap_chart.h"

#include <QHelpEvent>
#include <QPainter>
#include <QToolTip>
#include <cmath>

#include "widgets/common/chart_axes.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/result_text.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

// Where the names end and where the intervals end, as fractions of the width.
constexpr double kNamesEnd = 0.2, kIntervalsEnd = 0.5;

/// Returns the loss's harm in tolerances. Without an interval, its ends are the estimate.
std::optional<Interval> gapOf(const Verdict& verdict) {
    if (!verdict.loss || !(verdict.loss->allowed > 0)) return std::nullopt;
    const double gap = verdict.loss->own - verdict.loss->twin, allowed = verdict.loss->allowed;
    const Interval harm = verdict.loss->harm.value_or(Interval{gap, gap, gap});
    return Interval{harm.estimate / allowed, harm.low / allowed, harm.high / allowed};
}

}  // namespace

GapChart::GapChart() {
    setWidgetNames(this, "gaps", tr("Each variant's gap to float32"));
    setFocusPolicy(Qt::StrongFocus);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    hide();
}

void GapChart::showComparison(const Comparison* comparison, const std::vector<SeriesStyle>& styles) {
    constexpr double kFarthest = 1e4;
    rows_.clear();
    std::tie(lowest_, highest_, current_) = std::tuple(-1.5, 3.0, 0);
    QStringList descriptions;
    for (size_t i = 0; i < styles.size(); ++i) {
        const SeedGroup& group = comparison->groups[i];
        if (!group.verdict) continue;
        const RunInfo& run = comparison->firstRunOf(group).info;
        rows_.push_back({styles[i], *group.verdict, qs(run.describePolicy()), run.policy.framework});
        descriptions << qs(group.message);
        const Interval gap = gapOf(*group.verdict).value_or(Interval{});
        lowest_ = std::clamp(1.3 * gap.low, -kFarthest, lowest_);
        highest_ = std::clamp(1.3 * gap.high, highest_, kFarthest);
    }
    setAccessibleDescription(descriptions.join(' '));
    setHidden(rows_.empty());
    updateGeometry();
    update();
}

int GapChart::rowHeight() const {
    return 2 * fontMetrics().height() + 4;
}

QSize GapChart::sizeHint() const {
    return {1, rowRect(rows_.size()).top()};
}

QRect GapChart::rowRect(size_t row) const {
    return {0, fontMetrics().height() + 2 + static_cast<int>(row) * rowHeight(), width(), rowHeight()};
}

std::optional<size_t> GapChart::rowAt(QPoint point) const {
    const int row = (point.y() - rowRect(0).top()) / rowHeight();
    return point.y() >= rowRect(0).top() && row < std::ssize(rows_) ? std::optional<size_t>(row) : std::nullopt;
}

double GapChart::xForGap(double tolerances) const {
    const double share = (std::asinh(std::clamp(tolerances, lowest_, highest_)) - std::asinh(lowest_)) /
                         (std::asinh(highest_) - std::asinh(lowest_));
    return std::lerp(kNamesEnd * width() + 8, kIntervalsEnd * width() - 16, share);
}

void GapChart::drawAxis(QPainter& painter) const {
    const double top = rowRect(0).top();
    painter.fillRect(QRectF(QPointF(xForGap(lowest_), top), QPointF(xForGap(1), height())),
                     blend(theme().card, theme().success, 0.12));
    painter.setFont(smallFont());
    painter.setPen(theme().faint);
    painter.drawText(QRectF(0, 0, kNamesEnd * width(), top), Qt::AlignVCenter, tr("Gap in loss to float32"));
    double taken = 0;
    for (const double tick : {0.0, 1.0, 10.0, 100.0, 1000.0}) {
        if (tick > highest_) break;
        painter.setPen(tick <= 1 ? QPen(theme().faint, 1, tick == 0 ? Qt::SolidLine : Qt::DashLine) : theme().border);
        painter.drawLine(QLineF(xForGap(tick), top, xForGap(tick), height()));
        const QString text = tick == 0 ? "0" : tick == 1 ? tr("tolerance") : QString("%L1×").arg(qRound(tick));
        const double width = painter.fontMetrics().horizontalAdvance(text), centred = xForGap(tick) - width / 2;
        const double left = tick == 1 ? std::max(centred, taken + 5) : centred;
        if (left < taken + 4) continue;
        painter.setPen(theme().faint);
        painter.drawText(QRectF(left, 0, width + 1, top), Qt::AlignVCenter, text);
        taken = left + width;
    }
}

void GapChart::drawInterval(QPainter& painter, const Row& row, const QRect& area) const {
    const auto remark = [&](const QString& text, Qt::Alignment alignment) {
        painter.setFont(smallFont());
        painter.setPen(colorOf(row.verdict.safety));
        painter.drawText(QRectF(0, area.top(), xForGap(highest_), area.height() - 2), Qt::AlignRight | alignment, text);
    };
    const std::optional<Interval> gap = gapOf(row.verdict);
    if (row.verdict.reason == Verdict::Reason::NotFinite) return remark(tr("fails ▸"), Qt::AlignVCenter);
    if (!gap) return remark(tr("no result"), Qt::AlignVCenter);
    const bool looksSafe = row.verdict.safety == Safety::Unsafe && gap->estimate <= 1;
    if (looksSafe) remark(tr("the harm is not in the loss ▸"), Qt::AlignBottom);
    const double y = QRectF(area).center().y() - (looksSafe ? area.height() / 5.0 : 0);
    painter.setPen(QPen(row.style.color(), 2));
    painter.drawLine(QLineF(xForGap(gap->low), y, xForGap(gap->high), y));
    for (const double end : {gap->low, gap->high}) painter.drawLine(QLineF(xForGap(end), y - 4, xForGap(end), y + 4));
    row.style.drawMarker(painter, {xForGap(gap->estimate), y}, 4.5);
}

void GapChart::drawTexts(QPainter& painter, const Row& row, const QRect& area) const {
    const int line = fontMetrics().height();
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    const auto draw = [&](const QRect& rect, const QString& text, const QFont& face, const QColor& color,
                          Qt::TextElideMode elision) {
        painter.setFont(face);
        painter.setPen(color);
        painter.drawText(rect, Qt::AlignVCenter, painter.fontMetrics().elidedText(text, elision, rect.width()));
    };
    row.style.drawMarker(painter, QPointF(8, QRectF(area).center().y()), 4.5);
    const QRect name(19, area.top() + 2, qRound(kNamesEnd * width()) - 19, line);
    const bool isNamedForPolicy = row.style.name == row.policy;
    draw(name.translated(0, isNamedForPolicy ? line / 2 : 0), row.style.name, bold, theme().text, Qt::ElideMiddle);
    if (!isNamedForPolicy) draw(name.translated(0, line), row.policy, smallFont(), theme().faint, Qt::ElideRight);

    const int left = qRound(kIntervalsEnd * width());
    const QRect upper(left, area.top() + 2, width() - left, line);
    const QString status = describeSafety(row.verdict.safety) + ' ' + describeFramework(row.framework);
    draw(upper, status, bold, colorOf(row.verdict.safety), Qt::ElideRight);
    const QRect rest = upper.adjusted(QFontMetrics(bold).horizontalAdvance(status) + 10, 0, 0, 0);
    const bool findingFits = fontMetrics().horizontalAdvance(describeWorstLayer(row.verdict)) <= rest.width();
    draw(rest, describeWorstLayer(row.verdict, findingFits), font(), theme().text, Qt::ElideLeft);
    draw(upper.translated(0, line), asSentence(row.verdict.brief) + '.', smallFont(), theme().faint, Qt::ElideRight);
}

void GapChart::paintEvent(QPaintEvent* event) {
    QPainter painter(this);
    drawAxis(painter);
    for (size_t i = 0; i < rows_.size(); ++i) {
        const QRect area = rowRect(i);
        if (!event->rect().intersects(area)) continue;
        painter.setPen(hasFocus() && i == current_ ? theme().accent : theme().grid);
        hasFocus() && i == current_ ? painter.drawRect(area.adjusted(0, 0, -1, -1))
                                    : painter.drawLine(area.topLeft(), area.topRight());
        drawInterval(painter, rows_[i], area);
        drawTexts(painter, rows_[i], area);
    }
}

bool GapChart::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip) return QWidget::event(event);
    const auto* const help = static_cast<QHelpEvent*>(event);
    const std::optional<size_t> row = rowAt(help->pos());
    QToolTip::showText(help->globalPos(),
                       plainToolTip(row ? rows_[*row].style.name + ". " + qs(rows_[*row].verdict.message)
                                        : tr("Each bar is a 95% interval. A safe one lies within the shaded part.")),
                       this);
    return true;
}

void GapChart::chooseLayerOf(size_t row) {
    if (const EventRecord* const worst = rows_.at(row).verdict.worstLayerFinding()) Q_EMIT layerChosen(worst->layer);
}

void GapChart::mousePressEvent(QMouseEvent* event) {
    if (const std::optional<size_t> row = rowAt(event->pos())) chooseLayerOf(current_ = *row);
    update();
}

void GapChart::keyPressEvent(QKeyEvent* event) {
    switch (event->key()) {
        case Qt::Key_Up: current_ = std::max<size_t>(current_, 1) - 1; return update();
        case Qt::Key_Down: current_ = std::min(current_ + 1, rows_.size() - 1); return update();
        case Qt::Key_Enter:
        case Qt::Key_Return: return chooseLayerOf(current_);
        default: QWidget::keyPressEvent(event);
    }
}

}  // namespace mantissa
