#include "widgets/probes/heat_map.h"

#include <QApplication>
#include <QHelpEvent>
#include <QPainter>
#include <QToolTip>

#include "engine/runs/exports/csv_cell.h"
#include "widgets/common/chart_axes.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr int kLegendWidth = 76;
constexpr double kMinColumnPixels = 8;

/// Draws the pattern for NaN and infinity, which have no colour on the scale.
void drawHatching(QPainter& painter, const QRectF& rect) {
    painter.fillRect(rect, theme().dangerTint);
    painter.fillRect(rect, QBrush(blend(theme().dangerTint, theme().danger, 0.6), Qt::BDiagPattern));
}

}  // namespace

HeatMap::HeatMap() {
    setProperty("role", "chart");
    setMouseTracking(true);
    setFocusPolicy(Qt::StrongFocus);
    setMinimumSize(240, 80);
    setAccessibleName(tr("Heat map of layers and steps"));
}

void HeatMap::showRun(const RunLog* run, const Measure& measure, const QString& placeholderText) {
    const size_t probes = run == nullptr ? 0 : run->probes.size();
    if (run != run_ || &measure != measure_ || probes != probesShown_) cells_ = {};
    std::tie(run_, measure_, placeholderText_, probesShown_) = std::tuple(run, &measure, placeholderText, probes);
    namesWidth_ = 0;
    for (size_t i = 0; !isEmpty() && i < layers().size(); ++i)
        namesWidth_ = std::max(namesWidth_, fontMetrics().horizontalAdvance(qs(layers()[i].layer)) + 14);
    update();
}

void HeatMap::setStepRange(double first, double last) {
    std::tie(firstStep_, lastStep_) = std::pair(first, last);
    update();
}

void HeatMap::setCursorStep(std::optional<double> step) {
    cursor_ = step;
    update();
}

void HeatMap::setSelectedCell(size_t probe, const std::string& layer) {
    selectedProbe_ = probe;
    if (!isEmpty()) selectedLayer_ = std::ranges::find(layers(), layer, &LayerStatistics::layer) - layers().begin();
    update();
}

QRectF HeatMap::plotArea() const {
    return QRectF(rect()).adjusted(std::min(namesWidth_, width() / 4), 4, -kLegendWidth, -fontMetrics().height() - 4);
}

double HeatMap::xForStep(double step) const {
    return plotArea().left() + (step - firstStep_) / (lastStep_ - firstStep_) * plotArea().width();
}

double HeatMap::stepAt(double x) const {
    return firstStep_ + (x - plotArea().left()) / plotArea().width() * (lastStep_ - firstStep_);
}

// A probe measures one step. Its column is wider only so that it can be seen, and never reaches past the run's ends.
QRectF HeatMap::cellRect(size_t probe, size_t layer) const {
    const std::vector<ProbeRecord>& probes = run_->probes;
    const auto stepOf = [&](size_t index) { return static_cast<double>(probes[index].step); };
    const double step = stepOf(probe),
                 width = std::max(1.0, kMinColumnPixels * (lastStep_ - firstStep_) / plotArea().width());
    const double earliest = probe == 0 ? step - 0.5 : (stepOf(probe - 1) + step) / 2;
    const double latest = probe + 1 < probes.size() ? (step + stepOf(probe + 1)) / 2
                                                    : std::max(step, static_cast<double>(run_->totals.steps)) + 0.5;
    const double left = std::round(xForStep(std::max(earliest, std::min(step - width / 2, latest - width))));
    const double right = std::round(xForStep(std::min(latest, std::max(step + width / 2, earliest + width))));
    const double height = plotArea().height() / static_cast<double>(layers().size());
    return {left, plotArea().top() + static_cast<double>(layer) * height, std::max(1.0, right - left), height};
}

QPoint HeatMap::cellCenter(size_t probe, size_t layer) const {
    return cellRect(probe, layer).center().toPoint();
}

std::pair<size_t, size_t> HeatMap::cellAt(QPointF point) const {
    const auto count = static_cast<double>(layers().size());
    const std::vector<ProbeRecord>& probes = run_->probes;
    const double step = stepAt(point.x());
    const auto distanceOf = [step](const ProbeRecord& probe) {
        return std::abs(static_cast<double>(probe.step) - step);
    };
    const size_t nearest = std::ranges::min_element(probes, {}, distanceOf) - probes.begin();
    return {
        point.x() < plotArea().left() ? std::min(selectedProbe_, probes.size() - 1) : nearest,
        static_cast<size_t>(std::clamp((point.y() - plotArea().top()) / plotArea().height() * count, 0.0, count - 1))};
}

QString HeatMap::describeCell(QPointF point) const {
    const auto [probe, layer] = cellAt(point);
    const QRectF cell = cellRect(probe, layer);
    if (point.x() > plotArea().right()) return {};
    if (point.x() >= plotArea().left() && (point.x() < cell.left() || point.x() > cell.right())) {
        const int64_t step = std::llround(stepAt(point.x()));
        return step < 1 || step > run_->totals.steps ? QString() : tr("Step %L1 was not probed.").arg(step);
    }
    const ProbeRecord& record = run_->probes.at(probe);
    const LayerStatistics* const stats = record.find(layers()[layer].layer);
    const std::optional<double> value = stats == nullptr ? std::nullopt : measure_->of(*stats);
    return tr("%1, step %L2: %3")
        .arg(qs(layers()[layer].layer))
        .arg(record.step)
        .arg(value ? qs(measure_->describe(*value)) : tr("does not apply"));
}

// If there are more layers than rows of pixels, each row shows the worst of its layers.
void HeatMap::renderCells() {
    const std::vector<ProbeRecord>& probes = run_->probes;
    const size_t count = layers().size(),
                 rows = std::clamp<size_t>(static_cast<size_t>(std::max(plotArea().height(), 1.0)), 1, count);
    const ColorScale& colorScale = colorScale_.emplace(*measure_, probes);
    cells_ = QImage(static_cast<int>(probes.size()), static_cast<int>(rows), QImage::Format_ARGB32);
    hasNonFinite_ = false;
    for (int column = 0; const ProbeRecord& probe : probes) {
        std::vector<double> levels(rows, -1);
        for (size_t i = 0; i < std::min(count, probe.layers.size()); ++i) {
            if (const auto value = measure_->of(probe.layers[i]))
                levels[i * rows / count] = std::max(levels[i * rows / count], colorScale.levelOf(*value));
        }
        for (int row = 0; const double level : levels)
            cells_.setPixelColor(column, row++,
                                 level < 0   ? theme().card
                                 : level > 1 ? Qt::transparent
                                             : ColorScale::colorOf(level));
        hasNonFinite_ |= std::ranges::max(levels) > 1;
        ++column;
    }
}

void HeatMap::drawLayerNames(QPainter& painter) const {
    const double height = fontMetrics().height() - 3, width = plotArea().left() - 8;
    const auto nameRect = [&](size_t layer) {
        return QRectF(0, cellRect(0, layer).center().y() - height / 2, width, height);
    };
    const QRectF selectedName = selectedLayer_ < layers().size() ? nameRect(selectedLayer_) : QRectF();
    const auto nameStride = static_cast<size_t>(std::ceil(height / cellRect(0, 0).height()));
    for (size_t layer = 0; layer < layers().size(); ++layer) {
        if (layer != selectedLayer_ && (layer % nameStride != 0 || nameRect(layer).intersects(selectedName))) continue;
        painter.setPen(layer == selectedLayer_ ? theme().accent : theme().faint);
        painter.drawText(nameRect(layer), Qt::AlignRight | Qt::AlignVCenter | Qt::TextDontClip,
                         fontMetrics().elidedText(qs(layers()[layer].layer), Qt::ElideMiddle, static_cast<int>(width)));
    }
}

void HeatMap::drawStepAxis(QPainter& painter) const {
    const QRectF below(plotArea().bottomLeft() + QPointF(0, 3), QSizeF(plotArea().width(), fontMetrics().height()));
    painter.setPen(theme().faint);
    painter.drawText(QRectF(0, below.top(), below.left() - 14, below.height()), Qt::AlignRight | Qt::TextDontClip,
                     tr("Step"));
    const double tickStep = wholeTickStep((lastStep_ - firstStep_) / std::max(2.0, plotArea().width() / 80));
    for (auto tick = static_cast<int64_t>(std::ceil(firstStep_ / tickStep));
         static_cast<double>(tick) * tickStep <= lastStep_; ++tick) {
        const double step = static_cast<double>(tick) * tickStep;
        painter.drawText(QRectF(xForStep(step) - 40, below.top(), 80, below.height()), Qt::AlignHCenter,
                         locale().toString(std::llround(step)));
    }
}

void HeatMap::drawLegend(QPainter& painter) const {
    const double line = fontMetrics().height();
    const QRectF ramp(plotArea().right() + 8, plotArea().top() + (hasNonFinite_ ? line + 2 : 0), 8,
                      plotArea().height() - (hasNonFinite_ ? line + 2 : 0));
    QLinearGradient gradient(ramp.bottomLeft(), ramp.topLeft());
    for (const double level : {0.0, 0.25, 0.5, 0.75, 1.0}) gradient.setColorAt(level, ColorScale::colorOf(level));
    painter.fillRect(ramp, gradient);
    const QRectF labels = ramp.adjusted(11, -2, kLegendWidth, 2);
    const auto [low, high] = colorScale_ ? colorScale_->legendLabels() : std::pair<QString, QString>();
    painter.setPen(theme().faint);
    painter.drawText(labels, Qt::AlignTop, high);
    painter.drawText(labels, Qt::AlignBottom, low);
    if (!hasNonFinite_) return;
    drawHatching(painter, QRectF(ramp.left(), plotArea().top(), 8, line - 3));
    painter.drawText(labels.translated(0, -line - 2), Qt::AlignTop, tr("NaN, ∞"));
}

void HeatMap::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    if (isEmpty()) {
        painter.setPen(theme().faint);
        painter.setFont(QApplication::font());
        return painter.drawText(rect().adjusted(24, 0, -24, 0), Qt::AlignCenter | Qt::TextWordWrap, placeholderText_);
    }
    if (cells_.width() != std::ssize(run_->probes)) renderCells();
    drawLayerNames(painter);
    drawStepAxis(painter);
    drawLegend(painter);
    painter.setClipRect(plotArea().adjusted(0, -2, 0, 2));
    for (int probe = 0; probe < cells_.width(); ++probe) {
        const QRectF cell = cellRect(probe, 0),
                     column = QRectF(cell.left(), plotArea().top(), cell.width(), plotArea().height())
                                  .intersected(plotArea());
        if (column.isEmpty()) continue;
        if (hasNonFinite_) drawHatching(painter, column);
        painter.drawImage(column, cells_, QRectF(probe, 0, 1, cells_.height()));
    }
    painter.setPen(theme().card);
    for (size_t layer = 1; layer < layers().size() && cellRect(0, 0).height() >= 6; ++layer)
        painter.drawLine(
            QLineF(plotArea().left(), cellRect(0, layer).top(), plotArea().right(), cellRect(0, layer).top()));
    if (selectedProbe_ < run_->probes.size() && selectedLayer_ < layers().size()) {
        painter.setPen(QPen(theme().accent, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
        painter.drawRect(cellRect(selectedProbe_, selectedLayer_));
    }
    painter.setPen(QPen(theme().faint, 1, Qt::DashLine));
    if (cursor_)
        painter.drawLine(QLineF(xForStep(*cursor_), plotArea().top(), xForStep(*cursor_), plotArea().bottom()));
}

bool HeatMap::event(QEvent* event) {
    if (event->type() == QEvent::Resize || event->type() == QEvent::PaletteChange ||
        event->type() == QEvent::StyleChange)
        cells_ = {};
    if (event->type() == QEvent::Leave) Q_EMIT cursorMoved(std::nullopt);
    if (event->type() != QEvent::ToolTip || isEmpty()) return QWidget::event(event);
    const auto* const help = static_cast<QHelpEvent*>(event);
    const QString toolTipText = describeCell(help->pos());
    QToolTip::showText(help->globalPos(), toolTipText.isEmpty() ? toolTipText : plainToolTip(toolTipText), this);
    return true;
}

void HeatMap::mousePressEvent(QMouseEvent* event) {
    if (event->button() == Qt::LeftButton) std::tie(draggedFrom_, hasDragged_) = std::pair(event->position(), false);
}

void HeatMap::mouseMoveEvent(QMouseEvent* event) {
    if (isEmpty()) return;
    Q_EMIT cursorMoved(stepAt(event->position().x()));
    if (!draggedFrom_ || (!hasDragged_ && std::abs(event->position().x() - draggedFrom_->x()) <= 3)) return;
    const double shift = stepAt(draggedFrom_->x()) - stepAt(event->position().x());
    std::tie(draggedFrom_, hasDragged_) = std::pair(event->position(), true);
    Q_EMIT stepRangeChanged(firstStep_ + shift, lastStep_ + shift);
}

void HeatMap::mouseReleaseEvent(QMouseEvent* event) {
    if (!std::exchange(draggedFrom_, std::nullopt) || hasDragged_ || isEmpty()) return;
    const auto [probe, layer] = cellAt(event->position());
    Q_EMIT cellSelected(probe, layer);
}

void HeatMap::mouseDoubleClickEvent(QMouseEvent*) {
    Q_EMIT fitRequested();
}

void HeatMap::wheelEvent(QWheelEvent* event) {
    const double zoom = std::pow(0.85, event->angleDelta().y() / 120.0), centre = stepAt(event->position().x());
    const double span = (lastStep_ - firstStep_) * zoom;
    if (span >= 1 && span < 1e12)
        Q_EMIT stepRangeChanged(centre + (firstStep_ - centre) * zoom, centre + (lastStep_ - centre) * zoom);
}

void HeatMap::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    if (isEmpty() || key < Qt::Key_Left || key > Qt::Key_Down) return QWidget::keyPressEvent(event);
    const auto moved = [key](size_t from, size_t count, Qt::Key back, Qt::Key forward) {
        return std::min(key == back ? std::max<size_t>(from, 1) - 1 : key == forward ? from + 1 : from, count - 1);
    };
    Q_EMIT cellSelected(moved(selectedProbe_, run_->probes.size(), Qt::Key_Left, Qt::Key_Right),
                        moved(selectedLayer_, layers().size(), Qt::Key_Up, Qt::Key_Down));
}

std::string HeatMap::csv() const {
    std::string table = fmt::format("layer,step,{}\n", measure_->key);
    if (isEmpty()) return table;
    for (const ProbeRecord& probe : run_->probes) {
        for (const LayerStatistics& layer : probe.layers) {
            if (const auto value = measure_->of(layer))
                table += csvCell(layer.layer) + ',' + csvCell(probe.step) + ',' + csvCell(*value) + '\n';
        }
    }
    return table;
}

}  // namespace mantissa
