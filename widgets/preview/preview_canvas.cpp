#include "widgets/preview/preview_canvas.h"

#include <QScrollBar>
#include <QWheelEvent>

#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr int kLargestSide = 224;

QSizeF sizeOf(const FloatImage& picture) {
    return {static_cast<double>(picture.width), static_cast<double>(picture.height)};
}

QString valuesAt(const FloatImage& picture, QPoint pixel) {
    constexpr int64_t kMaxChannelsShown = 4;
    QStringList values;
    for (int64_t c = 0; c < std::min(picture.channels, kMaxChannelsShown); ++c)
        values << describeFloat(picture.values[(pixel.y() * picture.width + pixel.x()) * picture.channels + c]);
    return values.join(", ");
}

}  // namespace

PreviewCanvas::PreviewCanvas() {
    setObjectName("preview");
    setAccessibleName(tr("Samples after each stage, in float32 and under the variant"));
    setFrameShape(NoFrame);
    setFocusPolicy(Qt::StrongFocus);
    viewport()->setMouseTracking(true);
    viewport()->setCursor(Qt::CrossCursor);
    for (QScrollBar* bar : {horizontalScrollBar(), verticalScrollBar()}) bar->setSingleStep(fontMetrics().height() * 2);
}

void PreviewCanvas::setPreview(std::shared_ptr<const Preview> preview) {
    const auto ifStillValid = [&](const std::optional<ImagePoint>& point) {
        return point && preview && point->cell.stage < preview->stages.size() &&
                       point->cell.row < preview->stages[0]->frames.size()
                   ? point
                   : std::nullopt;
    };
    dragAnchor_ = ifStillValid(dragAnchor_);
    cursor_ = ifStillValid(cursor_);
    grid_.setPreview(std::move(preview));
    layOut();
    setCursorPoint(cursor_);
}

void PreviewCanvas::setLarge(bool large) {
    large_ = large;
    layOut();
    viewport()->update();
}

QPoint PreviewCanvas::origin() const {
    return {-horizontalScrollBar()->value(), grid_.headerHeight() - verticalScrollBar()->value()};
}

void PreviewCanvas::layOut() {
    // Always leave room for the vertical scroll bar, so that no size changes when it appears.
    if (grid_.preview())
        grid_.layOut(font(), large_ ? QWIDGETSIZE_MAX : width() - verticalScrollBar()->sizeHint().width(),
                     kLargestSide);
    const QSize room = viewport()->size() - QSize(0, grid_.headerHeight()),
                size = grid_.preview() ? grid_.size() : QSize();
    horizontalScrollBar()->setRange(0, std::max(0, size.width() - room.width()));
    horizontalScrollBar()->setPageStep(room.width());
    verticalScrollBar()->setRange(0, std::max(0, size.height() - room.height()));
    verticalScrollBar()->setPageStep(room.height());
}

void PreviewCanvas::resizeEvent(QResizeEvent*) {
    layOut();
}

void PreviewCanvas::paintEvent(QPaintEvent*) {
    QPainter painter(viewport());
    painter.fillRect(viewport()->rect(), theme().card);
    if (!grid_.preview()) return;
    painter.translate(origin().x(), 0);
    grid_.paintHeader(painter);
    painter.translate(0, origin().y());
    const QRect rows = viewport()->rect().adjusted(0, grid_.headerHeight(), 0, 0).translated(-origin());
    painter.setClipRect(rows);
    grid_.paintRows(painter, rows);
    if (cursor_) paintCursor(painter, *cursor_);
}

void PreviewCanvas::paintCursor(QPainter& painter, const ImagePoint& point) const {
    constexpr double kSmallestMark = 5;
    const QRectF window = grid_.imageZoom().window();
    painter.setBrush(Qt::NoBrush);
    for (const PreviewGrid::Cell& cell : grid_.cellsIn(point.cell.row)) {
        if (cell.stage != point.cell.stage) continue;
        const QRectF rect = grid_.rectOf(cell);
        const QSizeF pixels = sizeOf(grid_.imageOf(cell));
        const QSizeF pixelSize(rect.width() / window.width() / pixels.width(),
                               rect.height() / window.height() / pixels.height());
        const QPointF fromCorner = QPointF(pixelOf(point)) +
                                   QPointF(0.5 - window.left() * pixels.width(), 0.5 - window.top() * pixels.height());
        QRectF mark({}, pixelSize.expandedTo({kSmallestMark, kSmallestMark}));
        mark.moveCenter(rect.topLeft() +
                        QPointF(fromCorner.x() * pixelSize.width(), fromCorner.y() * pixelSize.height()));
        painter.save();
        painter.setClipRect(rect, Qt::IntersectClip);
        for (const auto& [color, outset] : {std::pair{Qt::black, 1}, {Qt::white, 0}}) {
            painter.setPen(color);
            painter.drawRect(mark.adjusted(-outset, -outset, outset - 1, outset - 1));
        }
        painter.restore();
    }
}

std::optional<PreviewCanvas::ImagePoint> PreviewCanvas::imagePointAt(QPointF position) const {
    if (!grid_.preview() || position.y() < grid_.headerHeight()) return std::nullopt;
    const std::optional<PreviewGrid::Cell> cell = grid_.cellAt(position.toPoint() - origin());
    if (!cell) return std::nullopt;
    const QRectF rect = rectOf(*cell), window = grid_.imageZoom().window();
    const QPointF within = position + QPointF(0.5, 0.5) - rect.topLeft();
    return ImagePoint{
        *cell, window.topLeft() + QPointF(within.x() / rect.width(), within.y() / rect.height()) * window.width()};
}

QPoint PreviewCanvas::pixelOf(const ImagePoint& point) const {
    const QSizeF size = sizeOf(grid_.imageOf(point.cell));
    const auto along = [](double fraction, double pixels) {
        return static_cast<int>(std::clamp(fraction * pixels, 0.0, pixels - 1));
    };
    return {along(point.at.x(), size.width()), along(point.at.y(), size.height())};
}

void PreviewCanvas::setCursorPoint(const std::optional<ImagePoint>& point) {
    cursor_ = point;
    viewport()->update();
    if (!point) return Q_EMIT pixelHovered({});
    const PreviewStage& stage = *grid_.preview()->stages[point->cell.stage];
    const PreviewFrame& frame = stage.frames[point->cell.row];
    const QPoint pixel = pixelOf(*point);
    const QString position =
        tr("%1 at x %2, y %3").arg(qs(stage.node), QString::number(pixel.x()), QString::number(pixel.y()));
    Q_EMIT pixelHovered(stage.isInput() ? position + ":  " + valuesAt(*frame.reference, pixel)
                                        : tr("%1   ·   float32:  %2   ·   %3:  %4")
                                              .arg(position, valuesAt(*frame.reference, pixel),
                                                   qs(stage.policy.compute.name()), valuesAt(*frame.variant, pixel)));
}

void PreviewCanvas::zoomTo(double zoom) {
    constexpr double kMinVisiblePixels = 4;
    double longest = kMinVisiblePixels;
    for (const auto& stage : grid_.preview()->stages) {
        for (const PreviewFrame& frame : stage->frames)
            longest = std::max({longest, sizeOf(*frame.reference).width(), sizeOf(*frame.reference).height()});
    }
    const ImageZoom& now = grid_.imageZoom();
    const QPointF fixed = cursor_ ? cursor_->at : now.centre;
    zoom = std::clamp(zoom, 1.0, longest / kMinVisiblePixels);
    grid_.setImageZoom({zoom, fixed + (now.centre - fixed) * now.zoom / zoom});
    viewport()->update();
}

void PreviewCanvas::wheelEvent(QWheelEvent* event) {
    constexpr double kAngleThatDoubles = 240;
    if (!grid_.preview() || !event->modifiers().testFlag(Qt::ControlModifier)) {
        QAbstractScrollArea::wheelEvent(event);
        return setCursorPoint(imagePointAt(event->position()));
    }
    setCursorPoint(imagePointAt(event->position()));
    zoomTo(grid_.imageZoom().zoom * std::exp2(event->angleDelta().y() / kAngleThatDoubles));
}

void PreviewCanvas::mousePressEvent(QMouseEvent* event) {
    setCursorPoint(dragAnchor_ = imagePointAt(event->position()));
    if (dragAnchor_) Q_EMIT stageClicked(grid_.preview()->stages[dragAnchor_->cell.stage]->node);
}

void PreviewCanvas::mouseMoveEvent(QMouseEvent* event) {
    if (!dragAnchor_ || !event->buttons().testFlag(Qt::LeftButton))
        return setCursorPoint(imagePointAt(event->position()));
    const QRectF rect = rectOf(dragAnchor_->cell);
    const QPointF fromCentre = event->position() + QPointF(0.5, 0.5) - rect.center();
    const double zoom = grid_.imageZoom().zoom;
    grid_.setImageZoom(
        {zoom, dragAnchor_->at - QPointF(fromCentre.x() / rect.width(), fromCentre.y() / rect.height()) / zoom});
    viewport()->update();
}

void PreviewCanvas::mouseDoubleClickEvent(QMouseEvent* event) {
    constexpr double kPixelsAcross = 12;
    dragAnchor_.reset();
    const std::optional<ImagePoint> point = imagePointAt(event->position());
    if (!point) return;
    setCursorPoint(point);
    zoomTo(grid_.imageZoom().zoom > 1 ? 1 : sizeOf(grid_.imageOf(point->cell)).width() / kPixelsAcross);
}

void PreviewCanvas::moveCursor(QPoint pixels, bool byCells) {
    const std::vector<std::shared_ptr<const PreviewStage>>& stages = grid_.preview()->stages;
    ImagePoint point = cursor_.value_or(ImagePoint{{stages.size() - 1, 0, Pane::Reference}, grid_.imageZoom().centre});
    const auto moved = [](size_t index, int by, size_t count) {
        return static_cast<size_t>(
            std::clamp<int64_t>(static_cast<int64_t>(index) + by, 0, static_cast<int64_t>(count) - 1));
    };
    if (byCells) {
        point.cell = {moved(point.cell.stage, pixels.x(), stages.size()),
                      moved(point.cell.row, pixels.y(), stages[0]->frames.size()), Pane::Reference};
    } else {
        const QSizeF size = sizeOf(grid_.imageOf(point.cell));
        const QPointF next = QPointF(pixelOf(point) + pixels) + QPointF(0.5, 0.5);
        point.at = {next.x() / size.width(), next.y() / size.height()};
    }
    if (!grid_.imageZoom().window().contains(point.at)) grid_.setImageZoom({grid_.imageZoom().zoom, point.at});
    const QRect shown =
        grid_.rectOf(point.cell) |
        grid_.rectOf({point.cell.stage, point.cell.row, point.cell.stage == 0 ? Pane::Reference : Pane::Difference});
    const auto reveal = [](QScrollBar* bar, int first, int last) {
        bar->setValue(std::min(first, std::max(bar->value(), last + 1 - bar->pageStep())));
    };
    reveal(horizontalScrollBar(), shown.left(), shown.right());
    reveal(verticalScrollBar(), shown.top(), shown.bottom());
    setCursorPoint(point);
}

void PreviewCanvas::keyPressEvent(QKeyEvent* event) {
    static const std::map<int, QPoint> kArrows{
        {Qt::Key_Left, {-1, 0}}, {Qt::Key_Right, {1, 0}}, {Qt::Key_Up, {0, -1}}, {Qt::Key_Down, {0, 1}}};
    static const std::map<int, double> kZooms{
        {Qt::Key_Plus, 2}, {Qt::Key_Equal, 2}, {Qt::Key_Minus, 0.5}, {Qt::Key_0, 0}};
    if (grid_.preview() && kArrows.contains(event->key()))
        return moveCursor(kArrows.at(event->key()), event->modifiers().testFlag(Qt::ShiftModifier));
    if (grid_.preview() && kZooms.contains(event->key()))
        return zoomTo(grid_.imageZoom().zoom * kZooms.at(event->key()));
    QAbstractScrollArea::keyPressEvent(event);
}

void PreviewCanvas::leaveEvent(QEvent*) {
    setCursorPoint(std::nullopt);
}

}  // namespace mantissa
