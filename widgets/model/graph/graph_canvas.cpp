#include "widgets/model/graph/graph_canvas.h"

#include <QApplication>
#include <QMouseEvent>
#include <algorithm>

#include "engine/model/catalogue.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr double kGrabTolerance = 7, kDropTolerance = 18;
constexpr int kAutoScrollMargin = 16;

NodeOffset offsetOf(QPointF point) {
    return {qRound(point.x()), qRound(point.y())};
}

}  // namespace

GraphCanvas::GraphCanvas(EditorState& editor) : GraphView(editor), edits_(editor) {
    viewport()->setMouseTracking(true);
    nameEditor_->hide();
    nameEditor_->setObjectName("nameInPlace");
    nameEditor_->setAccessibleName(tr("Layer name"));
    nameEditor_->installEventFilter(this);
    connect(nameEditor_, &QLineEdit::editingFinished, this, [this] {
        const std::string layer = std::exchange(layerBeingRenamed_, {});
        if (nameEditor_->hasFocus()) setFocus();
        nameEditor_->hide();
        if (!layer.empty()) edits_.rename(layer, nameEditor_->text().trimmed().toStdString());
    });
    connect(&editor, &EditorState::projectReplaced, this, [this] { wiringFrom_.reset(); });
}

const NodeBox* GraphCanvas::targetBox(const Drag& drag) const {
    const bool needsTarget =
        drag.moved && drag.kind >= Drag::NewWire && !(drag.kind == Drag::NewLayer && isSourceClass(drag.name));
    return needsTarget ? diagram().boxAt(drag.now) : nullptr;
}

const Link* GraphCanvas::targetLink(const Drag& drag) const {
    const NodeBox* const moving = drag.kind == Drag::Move && editor().selection().size() == 1 ? currentBox() : nullptr;
    const bool inserts = moving != nullptr ? moving->isUnconnected && !moving->isInput
                                           : drag.kind == Drag::NewLayer && !isSourceClass(drag.name);
    return drag.moved && inserts && targetBox(drag) == nullptr ? diagram().linkNear(drag.now, kDropTolerance) : nullptr;
}

bool GraphCanvas::isHighlighted(const NodeBox& box) const {
    return GraphView::isHighlighted(box) || &box == targetBox(drag_);
}

bool GraphCanvas::isHighlighted(const Link& link) const {
    return GraphView::isHighlighted(link) || &link == targetLink(drag_);
}

QString GraphCanvas::caption() const {
    if (!wiringFrom_) return GraphView::caption();
    return tr("Go to the layer that “%1” is to feed, and press Enter. Esc gives up.").arg(qs(*wiringFrom_));
}

void GraphCanvas::drawForeground(QPainter* painter, const QRectF& area) {
    DiagramPainter draw(*painter, font());
    const NodeBox *from = wiringFrom_ ? diagram().boxOf(*wiringFrom_) : nullptr, *to = currentBox();
    if (from != nullptr && to != nullptr && from != to) draw.drawPendingWire(from->outputPort(), to->inputPort());
    if (!drag_.moved) return;
    if (drag_.kind == Drag::NewWire || drag_.kind == Drag::WireEnd) draw.drawPendingWire(drag_.anchor, drag_.now);
    if (drag_.kind == Drag::WireStart) draw.drawPendingWire(drag_.now, drag_.anchor);
    painter->setOpacity(0.7);
    if (drag_.kind == Drag::RubberBand) {
        painter->setPen(QPen(theme().accent, 0));
        painter->setBrush(QColor(theme().accent.red(), theme().accent.green(), theme().accent.blue(), 40));
        painter->drawRect(QRectF(drag_.start, drag_.now).normalized());
    }
    if (drag_.kind == Drag::NewLayer) {
        draw.drawBox({.name = {},
                      .rect = {drag_.now + QPointF(10, 6), kBoxSize},
                      .title = qs(drag_.name),
                      .policy = editor().variant().policies.global,
                      .format = editor().variant().policies.global.displayFormat()},
                     false);
    }
    for (NodeBox box : drag_.kind == Drag::Move ? diagram().boxes : std::vector<NodeBox>{}) {
        box.rect.translate(drag_.now - drag_.start);
        if (box.isIn(editor().selection()) && area.intersects(box.rect)) draw.drawBox(box, true);
    }
}

void GraphCanvas::hoverLayer(const QString& className, QPoint onScreen) {
    const QPoint at = viewport()->mapFromGlobal(onScreen);
    drag_ = {.kind = Drag::NewLayer,
             .now = mapToScene(at),
             .name = className.toStdString(),
             .moved = isVisible() && viewport()->rect().contains(at)};
    viewport()->update();
}

void GraphCanvas::dropLayer(QPoint onScreen) {
    hoverLayer(qs(drag_.name), onScreen);
    const Drag drag = std::exchange(drag_, {});
    if (!drag.moved) return;
    scrollBy({});  // The view stays where it is, so that the layer lands under the pointer.
    setFocus();
    finishDrag(drag, {});
}

void GraphCanvas::mousePressEvent(QMouseEvent* event) {
    const QPointF at = mapToScene(event->pos());
    const NodeBox* const box = diagram().boxAt(at);
    const Link* const link = diagram().linkNear(at, kGrabTolerance);
    drag_ = {Drag::Pan, at, at};
    if (event->button() == Qt::RightButton) {
        drag_ = {};
        if (box == nullptr) return editor().select({}, link == nullptr ? std::nullopt : std::optional(link->wire));
        if (!box->isIn(editor().selection())) selectBox(*box, false);
    } else if (event->button() == Qt::MiddleButton || event->modifiers().testFlag(Qt::AltModifier)) {
        viewport()->setCursor(Qt::ClosedHandCursor);
    } else if (const NodeBox* const source = diagram().outputPortAt(at)) {
        drag_ = {Drag::NewWire, at, at, source->outputPort(), source->nodes.back()};
    } else if (box != nullptr) {
        pressBox(*box, event->modifiers());
    } else if (link != nullptr) {
        pressLink(*link);
    } else if (const Frame* const frame = diagram().handleAt(at)) {
        drag_ = {};
        setFolded(std::string(frame->name), true);
    } else {
        drag_.kind = Drag::RubberBand;
        if (event->modifiers() != Qt::NoModifier) drag_.kept = editor().selection();
        editor().select(drag_.kept);
    }
}

void GraphCanvas::pressBox(const NodeBox& box, Qt::KeyboardModifiers modifiers) {
    drag_.kind = Drag::Move;
    if (modifiers == Qt::NoModifier || !box.isIn(editor().selection()))
        return selectBox(box, modifiers != Qt::NoModifier || box.isIn(editor().selection()));
    drag_ = {};
    NodeNames rest = editor().selection();
    for (const std::string& node : box.nodes) rest.erase(node);
    editor().select(rest);
}

void GraphCanvas::pressLink(const Link& link) {
    const QPointF first = link.path.pointAtPercent(0), last = link.path.currentPosition();
    const bool atEnd = QLineF(drag_.start, last).length() <= QLineF(drag_.start, first).length();
    drag_.kind = atEnd ? Drag::WireEnd : Drag::WireStart;
    drag_.anchor = atEnd ? first : last;
    drag_.wire = link.wire;
    editor().select({}, link.wire);
}

void GraphCanvas::mouseMoveEvent(QMouseEvent* event) {
    const QPoint at = event->pos();
    if (drag_.kind == Drag::None)
        return viewport()->setCursor(diagram().outputPortAt(mapToScene(at)) == nullptr ? Qt::ArrowCursor
                                                                                       : Qt::CrossCursor);
    const QPoint travel = at - mapFromScene(drag_.start);
    if (drag_.kind == Drag::Pan) return scrollBy(-travel);
    drag_.moved |= travel.manhattanLength() >= QApplication::startDragDistance() / 2;
    if (!drag_.moved) return;
    const auto autoScrollStep = [](int position, int size) {
        return std::clamp(
            position - std::clamp(position, kAutoScrollMargin, std::max(kAutoScrollMargin, size - kAutoScrollMargin)),
            -kAutoScrollMargin, kAutoScrollMargin);
    };
    scrollBy({autoScrollStep(at.x(), viewport()->width()), autoScrollStep(at.y(), viewport()->height())});
    drag_.now = mapToScene(at);
    viewport()->update();
    if (drag_.kind != Drag::RubberBand) return;
    NodeNames nodes = drag_.kept;
    for (const NodeBox& box : diagram().boxes) {
        if (QRectF(drag_.start, drag_.now).normalized().intersects(box.rect))
            nodes.insert(box.nodes.begin(), box.nodes.end());
    }
    editor().select(nodes);
}

void GraphCanvas::mouseReleaseEvent(QMouseEvent* event) {
    viewport()->unsetCursor();
    viewport()->update();
    finishDrag(std::exchange(drag_, {}), event->modifiers());
}

void GraphCanvas::finishDrag(const Drag& drag, Qt::KeyboardModifiers modifiers) {
    if (drag.kind == Drag::Move) return finishMove(drag, modifiers);
    if (!drag.moved) return;
    const NodeBox* const box = targetBox(drag);
    const std::optional<std::string> first = box == nullptr ? std::nullopt : std::optional(box->nodes.front()),
                                     last = box == nullptr ? std::nullopt : std::optional(box->nodes.back());
    if (drag.kind == Drag::NewWire && first && last != drag.name) edits_.connect(drag.name, *first);
    if (drag.kind == Drag::WireEnd) edits_.changeTarget(drag.wire, first);
    if (drag.kind == Drag::WireStart)
        last ? edits_.changeSource(drag.wire, *last) : edits_.changeTarget(drag.wire, last);
    if (drag.kind != Drag::NewLayer) return;
    if (const Link* const link = targetLink(drag)) return edits_.add(drag.name, {.on = link->wire});
    edits_.add(drag.name, last ? Placement{.after = last} : Placement{.at = offsetOf(drag.now)});
}

void GraphCanvas::finishMove(const Drag& drag, Qt::KeyboardModifiers modifiers) {
    const NodeBox* const box = currentBox();
    if (box == nullptr) return;
    if (const Link* const link = targetLink(drag)) return edits_.insert(std::string(box->name), Wire(link->wire));
    if (drag.moved) {
        std::map<std::string, NodeOffset> moves;
        for (const NodeBox& each : diagram().boxes) {
            for (const std::string& node : each.isIn(editor().selection()) ? each.nodes : std::vector<std::string>{})
                moves[node] = offsetOf(each.defaultPosition + drag.now - drag.start);
        }
        return edits_.move(moves);
    }
    if (modifiers != Qt::NoModifier) return;
    if (box->policy && box->severity != Severity::Error && box->policyBadgeRect().contains(drag.start))
        return edits_.choosePolicy(this, menuPosition());
    selectBox(*box, false);
    if (wiringFrom_) wireByKeyboard();
}

void GraphCanvas::mouseDoubleClickEvent(QMouseEvent* event) {
    const NodeBox* const box = diagram().boxAt(mapToScene(event->pos()));
    if (box == nullptr)
        return diagram().linkNear(mapToScene(event->pos()), kGrabTolerance) == nullptr ? zoomToFit() : void();
    selectBox(*box, false);
    box->isBlock ? toggleFold() : renameInPlace();
}

void GraphCanvas::keyPressEvent(QKeyEvent* event) {
    const bool extends = event->modifiers().testFlag(Qt::ShiftModifier);
    switch (event->key()) {
        case Qt::Key_Up: return stepSelection({0, -1}, extends);
        case Qt::Key_Down: return stepSelection({0, 1}, extends);
        case Qt::Key_Left: return stepSelection({-1, 0}, extends);
        case Qt::Key_Right: return stepSelection({1, 0}, extends);
        case Qt::Key_Enter:
        case Qt::Key_Return: return wiringFrom_ ? wireByKeyboard() : Q_EMIT inspectorRequested();
        case Qt::Key_Escape:
            if (!wiringFrom_ && !isDragging()) editor().select({});
            wiringFrom_.reset();
            drag_ = {};
            return viewport()->update();
        default: return GraphView::keyPressEvent(event);
    }
}

void GraphCanvas::wireByKeyboard() {
    const NodeBox* const box = currentBox();
    if (box == nullptr) return;
    setFocus();
    viewport()->update();
    const std::optional<std::string> from = std::exchange(wiringFrom_, std::nullopt);
    if (!from) wiringFrom_ = box->nodes.back();
    if (from && from != box->nodes.back()) edits_.connect(*from, std::string(box->nodes.front()));
}

void GraphCanvas::selectNextWire() {
    const std::optional<Wire> wire = editor().selectedWire();
    const NodeBox* const box = wire ? diagram().boxOf(wire->node) : currentBox();
    bool passed = !wire;
    for (const Link& link : diagram().links) {
        if (&diagram().boxes[link.to] != box) continue;
        if (passed) return editor().select({}, link.wire);
        passed = link.wire == wire;
    }
    if (box != nullptr) selectBox(*box, false);
}

void GraphCanvas::renameInPlace() {
    const NodeBox* const box = currentBox();
    if (box == nullptr || box->isBlock || !isVisible()) return Q_EMIT inspectorRequested();
    ensureVisible(box->rect);
    layerBeingRenamed_ = editor().project().graph.findNode(box->name)->layer;
    const QRect area = mapFromScene(box->rect).boundingRect();
    nameEditor_->setGeometry(area.left() + 3, area.top() + 2, std::max(area.width() - 6, 140),
                             nameEditor_->sizeHint().height());
    nameEditor_->setText(qs(layerBeingRenamed_));
    nameEditor_->selectAll();
    nameEditor_->show();
    nameEditor_->setFocus();
}

bool GraphCanvas::eventFilter(QObject* watched, QEvent* event) {
    const int key =
        watched == nameEditor_ && event->type() == QEvent::KeyPress ? static_cast<QKeyEvent*>(event)->key() : 0;
    if (key != Qt::Key_Escape && key != Qt::Key_Return && key != Qt::Key_Enter)
        return GraphView::eventFilter(watched, event);
    if (key == Qt::Key_Escape) layerBeingRenamed_.clear();
    Q_EMIT nameEditor_->editingFinished();
    return true;
}

QPoint GraphCanvas::menuPosition() const {
    const NodeBox* const box = currentBox();
    const QPoint at = box == nullptr ? QPoint() : mapFromScene(box->policyBadgeRect().bottomLeft());
    return viewport()->mapToGlobal(viewport()->rect().contains(at) ? at : QPoint());
}

}  // namespace mantissa
