#include "widgets/model/graph/minimap.h"

#include <QMouseEvent>
#include <QPainter>

#include "widgets/common/controls.h"
#include "widgets/model/graph/graph_view.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

QRectF withMinHeight(const QRectF& rect, double height) {
    const double growth = std::max(0.0, height - rect.height()) / 2;
    return rect.adjusted(0, -growth, 0, growth);
}

}  // namespace

Minimap::Minimap(GraphView& view) : QWidget(&view), view_(view) {
    setWidgetNames(this, "minimap", tr("Overview of the graph"));
    setAttribute(Qt::WA_OpaquePaintEvent);
    setCursor(Qt::PointingHandCursor);
    hide();
}

QTransform Minimap::sceneToMap() const {
    const QRectF from = view_.diagram().bounds, to = QRectF(rect()).adjusted(12, 6, -6, -6);
    return QTransform()
        .translate(to.left(), to.top())
        .scale(to.width() / from.width(), to.height() / from.height())
        .translate(-from.left(), -from.top());
}

QPointF Minimap::mapFromScene(QPointF point) const {
    return sceneToMap().map(point);
}

void Minimap::paintEvent(QPaintEvent*) {
    const Theme& t = theme();
    const QTransform toMap = sceneToMap();
    QPainter painter(this);
    painter.fillRect(rect(), t.window);
    for (const NodeBox& box : view_.diagram().boxes)
        painter.fillRect(withMinHeight(toMap.mapRect(box.rect), 1),
                         blend(t.window, box.format ? t.colorOf(*box.format) : t.twin, 0.45));

    QRectF shown = withMinHeight(toMap.mapRect(view_.mapToScene(view_.viewport()->rect()).boundingRect()), 6);
    shown.setLeft(0);
    shown.setRight(width() - 1);
    painter.setPen(t.accent);
    painter.setBrush(QColor(t.accent.red(), t.accent.green(), t.accent.blue(), 40));
    painter.drawRect(shown);

    // A mark runs across the whole strip, so that one layer among thousands can be seen.
    for (const NodeBox& box : view_.diagram().boxes) {
        if (!box.mark && box.severity != Severity::Error) continue;
        const bool isFault = !box.mark || box.mark->isFault;
        painter.fillRect(QRectF(0, toMap.map(box.rect.center()).y() - 1.5, width(), 3), isFault ? t.danger : t.text);
    }
}

void Minimap::mouseMoveEvent(QMouseEvent* event) {
    Q_EMIT pointChosen(sceneToMap().inverted().map(event->position()));
}

}  // namespace mantissa
