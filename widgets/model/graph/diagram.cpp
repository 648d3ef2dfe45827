#include "widgets/model/graph/diagram.h"

#include <QLineF>
#include <QPainterPathStroker>
#include <algorithm>

namespace mantissa {
namespace {

template <class Item, class Test>
const Item* findLast(const std::vector<Item>& items, const Test& test) {
    const auto found = std::find_if(items.rbegin(), items.rend(), test);
    return found == items.rend() ? nullptr : &*found;
}

}  // namespace

bool NodeBox::isIn(const NodeNames& names) const {
    return std::ranges::any_of(nodes, [&](const std::string& node) { return names.contains(node); });
}

const NodeBox* Diagram::boxAt(QPointF point) const {
    return findLast(boxes, [&](const NodeBox& box) { return box.rect.contains(point); });
}

const NodeBox* Diagram::outputPortAt(QPointF point) const {
    return findLast(boxes, [&](const NodeBox& box) { return QLineF(box.outputPort(), point).length() < 8; });
}

const Link* Diagram::linkNear(QPointF point, double tolerance) const {
    for (const double width :
         {tolerance / 2, 2 * tolerance}) {  // A narrow search comes first, to prefer the nearer edge.
        QPainterPathStroker stroker;
        stroker.setWidth(width);
        const Link* found = findLast(links, [&](const Link& link) {
            return link.path.controlPointRect()
                       .adjusted(-tolerance, -tolerance, tolerance, tolerance)
                       .contains(point) &&
                   stroker.createStroke(link.path).contains(point);
        });
        if (found != nullptr) return found;
    }
    return nullptr;
}

const Frame* Diagram::handleAt(QPointF point) const {
    return findLast(frames, [&](const Frame& frame) { return frame.handle().contains(point); });
}

const NodeBox* Diagram::boxOf(const std::string& node) const {
    return findLast(boxes, [&](const NodeBox& box) { return std::ranges::count(box.nodes, node) > 0; });
}

const NodeBox* Diagram::neighbourOf(const NodeBox& box, QPointF direction) const {
    const NodeBox* nearest = nullptr;
    double lowestCost = std::numeric_limits<double>::max();
    for (const NodeBox& other : boxes) {
        const QPointF apart = other.rect.center() - box.rect.center();
        const double ahead = QPointF::dotProduct(apart, direction),
                     aside = (apart - ahead * direction).manhattanLength();
        // Up and Down visit every row. Left and Right stay in their row where they can.
        const double cost = ahead + aside * (direction.x() == 0 ? 0.05 : 8);
        if (ahead >= 1 && cost < lowestCost) std::tie(nearest, lowestCost) = std::pair(&other, cost);
    }
    return nearest;
}

QPainterPath wirePath(const QList<QPointF>& points) {
    QPainterPath path(points.front());
    for (const QPointF& next : points.mid(1)) {
        const QPointF last = path.currentPosition();
        const double drop = next.y() - last.y();
        const QPointF pull(0, drop > 0 ? drop * 0.6 : 40);
        path.cubicTo(last + pull, next - pull, next);
    }
    return path;
}

}  // namespace mantissa
