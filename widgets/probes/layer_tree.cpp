#include "widgets/probes/layer_tree.h"

#include <QHeaderView>
#include <QHelpEvent>
#include <QPainter>
#include <QScopedValueRollback>
#include <QToolTip>
#include <cmath>

#include "widgets/common/chart_axes.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/table_views.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr double kMinCellPixels = 8, kHeatMapMargin = 8;

}  // namespace

/// A header that has the axis of steps above the heat map.
class LayerTree::StepHeader final : public QHeaderView {
public:
    explicit StepHeader(const LayerTree& tree) : QHeaderView(Qt::Horizontal), tree_(tree) {}

protected:
    void paintSection(QPainter* painter, const QRect& rect, int section) const override {
        painter->save();
        QHeaderView::paintSection(painter, rect, section);
        painter->restore();
        if (section != LayerTreeModel::History) return;
        painter->setPen(theme().faint);
        painter->setFont(tree_.font());
        const double tickStep =
            wholeTickStep((tree_.lastStep_ - tree_.firstStep_) / std::max(2.0, rect.width() / 80.0));
        for (auto tick = static_cast<int64_t>(std::ceil(tree_.firstStep_ / tickStep));
             static_cast<double>(tick) * tickStep <= tree_.lastStep_; ++tick) {
            const double step = static_cast<double>(tick) * tickStep;
            const QString text = locale().toString(std::llround(step));
            const double width = tree_.fontMetrics().horizontalAdvance(text);
            const QRectF label(tree_.xForStep(step) - width / 2, rect.top(), width, rect.height());
            if (QRectF(rect).contains(label)) painter->drawText(label, Qt::AlignCenter | Qt::TextDontClip, text);
        }
    }

private:
    const LayerTree& tree_;
};

LayerTree::LayerTree() {
    setWidgetNames(this, "layerTree", tr("Layers, and what the probes found"));
    setProperty("role", "chart");
    setHeader(new StepHeader(*this));
    setUpTree(this, layers_);
    setTextElideMode(Qt::ElideLeft);
    setMouseTracking(true);
    setIconSize({12, 12});
    header()->setStretchLastSection(true);
}

void LayerTree::setPlaceholderText(const QString& text) {
    placeholderText_ = text;
    setHeaderHidden(layers_->steps().empty());
    viewport()->update();
}

void LayerTree::setStepRange(double first, double last) {
    std::tie(firstStep_, lastStep_) = std::pair(first, last);
    header()->viewport()->update();
    viewport()->update();
}

void LayerTree::setCursorStep(std::optional<double> step) {
    cursor_ = step;
    viewport()->update();
}

void LayerTree::setSelectedProbe(size_t probe) {
    selectedProbe_ = probe;
    viewport()->update();
}

void LayerTree::showLayer(const std::string& layer) {
    const QModelIndex index = layers_->indexOf(layer);
    if (isSyncing_ || !index.isValid()) return;
    const QScopedValueRollback guard(isSyncing_, true);
    setCurrentIndex(index);
    scrollTo(index);
}

void LayerTree::currentChanged(const QModelIndex& current, const QModelIndex& previous) {
    QTreeView::currentChanged(current, previous);
    if (isSyncing_ || !current.isValid()) return;
    const QScopedValueRollback guard(isSyncing_, true);
    Q_EMIT layerChosen(std::string(layers_->layerAt(current)));
}

void LayerTree::resizeEvent(QResizeEvent* event) {
    QTreeView::resizeEvent(event);
    const int line = fontMetrics().height();
    setColumnWidth(LayerTreeModel::Name, std::max(8 * line, width() * 3 / 10));
    setColumnWidth(LayerTreeModel::Headroom, 6 * line + 6);
    setColumnWidth(LayerTreeModel::Error, 5 * line);
}

bool LayerTree::isInHeatMap(QPoint point) const {
    return !layers_->steps().empty() && columnAt(point.x()) == LayerTreeModel::History;
}

double LayerTree::xForStep(double step) const {
    const double width = columnWidth(LayerTreeModel::History) - 2 * kHeatMapMargin;
    return columnViewportPosition(LayerTreeModel::History) + kHeatMapMargin +
           (step - firstStep_) / (lastStep_ - firstStep_) * std::max(1.0, width);
}

double LayerTree::stepAt(double x) const {
    return std::lerp(firstStep_, lastStep_, (x - xForStep(firstStep_)) / (xForStep(lastStep_) - xForStep(firstStep_)));
}

// A probe measures one step. Its cell is wider only so that it can be seen, and never reaches past the run's ends.
std::pair<double, double> LayerTree::extentOf(size_t probe) const {
    const std::vector<int64_t>& steps = layers_->steps();
    const auto stepOf = [&](size_t index) { return static_cast<double>(steps[index]); };
    const double step = stepOf(probe), width = std::max(1.0, stepAt(kMinCellPixels) - stepAt(0));
    const double earliest = probe == 0 ? step - 0.5 : (stepOf(probe - 1) + step) / 2;
    const double latest = probe + 1 < steps.size() ? (step + stepOf(probe + 1)) / 2
                                                   : std::max(step, static_cast<double>(lastTrained_)) + 0.5;
    const double left = std::round(xForStep(std::max(earliest, std::min(step - width / 2, latest - width))));
    const double right = std::round(xForStep(std::min(latest, std::max(step + width / 2, earliest + width))));
    return {left, std::max(left + 1, right)};
}

size_t LayerTree::probeNear(double x) const {
    const std::vector<int64_t>& steps = layers_->steps();
    const auto distanceOf = [step = stepAt(x)](int64_t each) { return std::abs(static_cast<double>(each) - step); };
    return std::ranges::min_element(steps, {}, distanceOf) - steps.begin();
}

QPoint LayerTree::cellCenter(size_t probe, const std::string& layer) const {
    const auto [left, right] = extentOf(probe);
    return {qRound((left + right) / 2), visualRect(layers_->indexOf(layer)).center().y()};
}

QString LayerTree::describeCell(QPoint point) const {
    const QModelIndex index = indexAt(point);
    if (!index.isValid() || !isInHeatMap(point)) return {};
    const size_t probe = probeNear(point.x());
    if (const auto [left, right] = extentOf(probe); point.x() < left || point.x() > right) {
        const int64_t step = std::llround(stepAt(point.x()));
        return step < 1 || step > lastTrained_ ? QString() : tr("Step %L1 was not probed.").arg(step);
    }
    const LayerTreeModel::Cell cell = layers_->historyAt(index)[probe];
    return tr("%1, step %L2: %3")
        .arg(qs(layers_->pathAt(index)))
        .arg(layers_->steps()[probe])
        .arg(cell.level < 0 ? tr("does not apply") : qs(layers_->measure().describe(cell.value)));
}

void LayerTree::drawRow(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const {
    QTreeView::drawRow(painter, option, index);
    const QRectF strip(columnViewportPosition(LayerTreeModel::History), option.rect.top() + 1,
                       columnWidth(LayerTreeModel::History), option.rect.height() - 1);
    const std::span<const LayerTreeModel::Cell> cells = layers_->historyAt(index);
    const auto rectOf = [&](size_t probe) {
        const auto [left, right] = extentOf(probe);
        return QRectF(left, strip.top(), right - left, strip.height()) & strip;
    };
    for (size_t probe = 0; probe < cells.size(); ++probe) {
        if (cells[probe].level >= 0) painter->fillRect(rectOf(probe), ColorScale::colorOf(cells[probe].level));
        // NaN and infinity are hatched, so that they are not taken for the top of the scale.
        if (cells[probe].level > 1) painter->fillRect(rectOf(probe), QBrush(theme().card, Qt::BDiagPattern));
    }
    if (index.internalId() != currentIndex().internalId() || selectedProbe_ >= cells.size()) return;
    painter->save();
    painter->setPen(QPen(theme().accent, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
    if (!rectOf(selectedProbe_).isEmpty()) painter->drawRect(rectOf(selectedProbe_).adjusted(0, 1, 0, -1));
    painter->restore();
}

void LayerTree::paintEvent(QPaintEvent* event) {
    QTreeView::paintEvent(event);
    QPainter painter(viewport());
    painter.setPen(QPen(theme().faint, 1, Qt::DashLine));
    if (layers_->rowCount({}) == 0) {
        painter.drawText(viewport()->rect().adjusted(24, 0, -24, 0), Qt::AlignCenter | Qt::TextWordWrap,
                         layers_->steps().empty() ? placeholderText_ : tr("No layer matches."));
    } else if (cursor_ >= firstStep_) {
        const double x = xForStep(cursor_.value_or(0));
        painter.drawLine(QLineF(x, 0, x, viewport()->height()));
    }
}

bool LayerTree::viewportEvent(QEvent* event) {
    if (event->type() == QEvent::Leave) Q_EMIT cursorMoved(std::nullopt);
    const auto* const help = event->type() == QEvent::ToolTip ? static_cast<QHelpEvent*>(event) : nullptr;
    if (help == nullptr || !isInHeatMap(help->pos())) return QTreeView::viewportEvent(event);
    QToolTip::showText(help->globalPos(), plainToolTip(describeCell(help->pos())), this);
    return true;
}

void LayerTree::mousePressEvent(QMouseEvent* event) {
    if (event->button() != Qt::LeftButton || !isInHeatMap(event->pos())) return QTreeView::mousePressEvent(event);
    std::tie(draggedFrom_, hasDragged_) = std::pair(event->pos(), false);
}

void LayerTree::mouseMoveEvent(QMouseEvent* event) {
    const int x = event->pos().x();
    Q_EMIT cursorMoved(isInHeatMap(event->pos()) ? std::optional(stepAt(x)) : std::nullopt);
    if (!draggedFrom_) return QTreeView::mouseMoveEvent(event);
    if (!hasDragged_ && std::abs(x - draggedFrom_->x()) <= 3) return;
    const double shift = stepAt(draggedFrom_->x()) - stepAt(x);
    std::tie(draggedFrom_, hasDragged_) = std::pair(event->pos(), true);
    Q_EMIT stepRangeChanged(firstStep_ + shift, lastStep_ + shift);
}

void LayerTree::mouseReleaseEvent(QMouseEvent* event) {
    if (!std::exchange(draggedFrom_, std::nullopt)) return QTreeView::mouseReleaseEvent(event);
    if (hasDragged_ || !isInHeatMap(event->pos())) return;
    if (const QModelIndex index = indexAt(event->pos()); index.isValid()) setCurrentIndex(index.siblingAtColumn(0));
    Q_EMIT probeChosen(probeNear(event->pos().x()));
}

void LayerTree::mouseDoubleClickEvent(QMouseEvent* event) {
    isInHeatMap(event->pos()) ? Q_EMIT fitRequested() : QTreeView::mouseDoubleClickEvent(event);
}

void LayerTree::zoomBy(double factor, double centre) {
    if (const double span = (lastStep_ - firstStep_) * factor; span >= 1 && span < 1e12)
        Q_EMIT stepRangeChanged(std::lerp(centre, firstStep_, factor), std::lerp(centre, lastStep_, factor));
}

void LayerTree::wheelEvent(QWheelEvent* event) {
    if (!event->modifiers().testFlag(Qt::ControlModifier)) return QTreeView::wheelEvent(event);
    zoomBy(std::pow(0.85, event->angleDelta().y() / 120.0),
           std::clamp(stepAt(event->position().x()), firstStep_, lastStep_));
}

void LayerTree::keyPressEvent(QKeyEvent* event) {
    const size_t probes = layers_->steps().size();
    if (probes == 0) return QTreeView::keyPressEvent(event);
    const auto selectedStep = static_cast<double>(layers_->steps()[std::min(selectedProbe_, probes - 1)]);
    if (event->matches(QKeySequence::ZoomIn)) return zoomBy(0.5, selectedStep);
    if (event->matches(QKeySequence::ZoomOut)) return zoomBy(2, selectedStep);
    if (event->matches(QKeySequence::SelectPreviousChar))
        return Q_EMIT probeChosen(std::max<size_t>(selectedProbe_, 1) - 1);
    if (event->matches(QKeySequence::SelectNextChar))
        return Q_EMIT probeChosen(std::min(selectedProbe_ + 1, probes - 1));
    QTreeView::keyPressEvent(event);
}

}  // namespace mantissa
