#include "widgets/model/graph/graph_view.h"

#include <QScrollBar>
#include <QTimer>
#include <QToolTip>
#include <QWheelEvent>
#include <algorithm>
#include <cmath>

#include "engine/project/editing/block_finder.h"
#include "widgets/common/qt_strings.h"
#include "widgets/model/policy_dialog.h"
#include "widgets/probes/color_scale.h"
#include "widgets/settings/field_text.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr double kMinZoom = 0.02, kMinFittedZoom = 0.35, kMinReadableZoom = 0.8, kMaxZoom = 3, kMargin = 24;

std::map<std::string, Heat> heatByNode(const EditorState& editor) {
    const Measure* const measure = editor.colorMeasure();
    const std::optional<ProbeRecord>& probe = editor.probe();
    if (measure == nullptr || !probe) return {};
    const ColorScale colorScale(*measure, std::span(&*probe, 1));
    std::map<std::string, Heat> byLayer, byNode;
    for (const LayerStatistics& layer : probe->layers) {
        if (const auto value = measure->of(layer))
            byLayer[layer.layer] = {colorScale.levelOf(*value), QString::fromStdString(measure->describe(*value))};
    }
    for (const Node& node : editor.project().graph.nodes) {
        if (byLayer.contains(node.layer)) byNode[node.name] = byLayer[node.layer];
    }
    return byNode;
}

std::optional<Heat> worstIn(const NodeBox& box, const std::map<std::string, Heat>& heats) {
    std::optional<Heat> worst;
    for (const std::string& node : box.nodes) {
        if (heats.contains(node) && (!worst || heats.at(node).level > worst->level)) worst = heats.at(node);
    }
    return worst;
}

}  // namespace

GraphView::GraphView(EditorState& editor) : editor_(editor) {
    setScene(new QGraphicsScene(this));  // It stays empty: the view is wanted for its scrolling and zooming.
    setFrameShape(NoFrame);
    setViewportUpdateMode(FullViewportUpdate);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
    setAcceptDrops(false);  // The main window handles dropped files.
    setAccessibleName(tr("The model's graph"));
    connect(&editor, &EditorState::analysisChanged, this, &GraphView::rebuild);
    connect(&editor, &EditorState::selectionChanged, this, &GraphView::scrollToSelection);
    connect(&editor, &EditorState::marksChanged, this, &GraphView::rebuild);
    connect(&editor, &EditorState::revealRequested, this, &GraphView::revealSelection);
    connect(minimap_, &Minimap::pointChosen, this, [this](QPointF point) {
        autoFits_ = false;
        centerOn(point);
    });
    connect(&editor, &EditorState::dryRunChanged, viewport(), qOverload<>(&QWidget::update));
    connect(&editor, &EditorState::probeChanged, viewport(), qOverload<>(&QWidget::update));
    connect(&editor, &EditorState::foldRequested, this,
            [this](const std::string& block) { folding_.chosen[block] = true; });
    connect(&editor, &EditorState::projectReplaced, this, [this] {
        folding_ = {};
        autoFits_ = true;
    });
    connect(verticalScrollBar(), &QScrollBar::actionTriggered, this, [this] { autoFits_ = false; });
}

const NodeBox* GraphView::currentBox() const {
    const NodeNames& selection = editor_.selection();
    return selection.empty() ? nullptr : diagram_.boxOf(selection.contains(current_) ? current_ : *selection.begin());
}

void GraphView::rebuild() {
    const Diagram old = std::exchange(
        diagram_, makeDiagram(editor_.analysis(), editor_.blocks(), editor_.variantIndex(), folding_, editor_.marks()));
    updateSceneRect();
    if (autoFits_ || old.boxes.empty()) return resetView();
    // A first connection moves a box to its automatic place, and the view goes with it.
    for (const NodeBox& was : old.links.empty() || diagram_.links.empty() ? old.boxes : std::vector<NodeBox>{}) {
        const NodeBox* const is = diagram_.boxOf(was.nodes.front());
        if (is == nullptr || is->isUnconnected == was.isUnconnected) continue;
        scrollBy(mapFromScene(is->rect.center()) - mapFromScene(was.rect.center()));
        break;
    }
    viewport()->update();
}

/// Pads the scene, so that any part of the diagram can be scrolled near any edge of the view.
void GraphView::updateSceneRect() {
    const QRectF shown = mapToScene(viewport()->rect()).boundingRect();
    const double across = shown.width() * 0.8, down = shown.height() * 0.8;
    setSceneRect((diagram_.bounds | QRectF(-1, -1, 2, 2)).adjusted(-across, -down, across, down));
    placeMinimap();
}

void GraphView::placeMinimap() {
    constexpr int kMinimapWidth = 44, kMinViewsLong = 2;
    const QRect area = viewport()->geometry();
    minimap_->setGeometry(area.right() + 1 - kMinimapWidth, area.top(), kMinimapWidth, area.height());
    minimap_->setVisible(diagram_.bounds.height() * transform().m11() > kMinViewsLong * area.height());
    minimap_->raise();
    minimap_->update();
}

void GraphView::scrollContentsBy(int dx, int dy) {
    QGraphicsView::scrollContentsBy(dx, dy);
    minimap_->update();
}

void GraphView::showEvent(QShowEvent* event) {
    QGraphicsView::showEvent(event);
    if (isRevealDue_) QTimer::singleShot(0, this, &GraphView::revealSelection);  // Its size is not settled yet.
}

void GraphView::revealSelection() {
    isRevealDue_ = !isVisible();
    if (isRevealDue_ || currentBox() == nullptr) return;
    const NodeNames& selection = editor_.selection();
    const std::string node = selection.contains(current_) ? current_ : *selection.begin();
    const auto isSelected = [&](const std::string& each) { return selection.contains(each); };
    autoFits_ = false;
    if (!std::ranges::all_of(currentBox()->nodes, isSelected)) {
        const Graph& graph = editor_.project().graph;
        const size_t index = graph.findNode(node) - graph.nodes.data();
        for (const Block& block : editor_.blocks()) {
            if (std::ranges::count(block.nodes, index) > 0) folding_.chosen[block.name] = false;
        }
        rebuild();
    }
    if (transform().m11() < kMinReadableZoom * layoutScale()) setZoom(kMinReadableZoom * layoutScale());
    const QRectF box = currentBox()->rect;
    if (!mapToScene(viewport()->rect()).boundingRect().contains(box.adjusted(0, -kMargin, 0, kMargin)))
        centerOn(box.center());
}

void GraphView::resetView() {
    const QRectF bounds = diagram_.bounds.adjusted(-kMargin, -kMargin, kMargin, kMargin);
    const double fitting = std::min(viewport()->width() / bounds.width(), viewport()->height() / bounds.height());
    setZoom(std::clamp(fitting, kMinReadableZoom * layoutScale(), layoutScale()));
    const bool tooWide = bounds.width() * transform().m11() > viewport()->width();
    centerOn(tooWide ? 0 : bounds.center().x(), bounds.top() + viewport()->height() / transform().m11() / 2);
    viewport()->update();
}

void GraphView::scrollToSelection() {
    viewport()->update();
    const NodeBox* const box = currentBox();
    setAccessibleDescription(box == nullptr ? QString() : toolTipAt(box->rect.center()));
    if (box == nullptr) return;
    autoFits_ = false;
    const QRectF shown = mapToScene(viewport()->rect()).boundingRect();
    const auto isInView = [&](const NodeBox& each) {
        return each.isIn(editor_.selection()) && shown.contains(each.rect);
    };
    if (std::ranges::none_of(diagram_.boxes, isInView) && !isDragging()) ensureVisible(box->rect, 20, 40);
}

void GraphView::selectBox(const NodeBox& box, bool extends) {
    NodeNames nodes = extends ? editor_.selection() : NodeNames{};
    nodes.insert(box.nodes.begin(), box.nodes.end());
    current_ = box.nodes.front();
    editor_.select(nodes);
}

void GraphView::stepSelection(QPointF direction, bool extends) {
    const NodeBox* const from = currentBox();
    const NodeBox* const to = from != nullptr          ? diagram_.neighbourOf(*from, direction)
                              : diagram_.boxes.empty() ? nullptr
                                                       : &diagram_.boxes.front();
    if (to == nullptr) return;
    ensureVisible(to->rect, 20, 40);
    selectBox(*to, extends);
}

void GraphView::scrollBy(QPoint pixels) {
    autoFits_ = false;
    horizontalScrollBar()->setValue(horizontalScrollBar()->value() + pixels.x());
    verticalScrollBar()->setValue(verticalScrollBar()->value() + pixels.y());
}

void GraphView::setZoom(double zoom) {
    zoom = std::clamp(zoom, kMinZoom, kMaxZoom);
    setTransform(QTransform::fromScale(zoom, zoom));
    updateSceneRect();
}

void GraphView::zoomBy(double factor) {
    autoFits_ = false;
    setZoom(transform().m11() * factor);
}

void GraphView::zoomToFit() {
    autoFits_ = false;
    const QRectF bounds = diagram_.bounds.adjusted(-kMargin, -kMargin, kMargin, kMargin);
    const double across = viewport()->width() / bounds.width(), down = viewport()->height() / bounds.height();
    const double middle = mapToScene(viewport()->rect().center()).y();
    setZoom(std::min({across, std::max(down, kMinFittedZoom), layoutScale()}));
    centerOn(bounds.center().x(), down < transform().m11() ? middle : bounds.center().y());
}

void GraphView::setFolded(const std::string& block, bool folded) {
    autoFits_ = false;
    folding_.chosen[block] = folded;
    rebuild();
}

void GraphView::toggleFold() {
    const NodeBox* const box = currentBox();
    if (box == nullptr) return;
    if (box->isBlock) return setFolded(std::string(box->name), false);
    const auto around = std::ranges::find_if(
        diagram_.frames, [&](const Frame& frame) { return std::ranges::count(frame.nodes, box->name) > 0; });
    if (around == diagram_.frames.end()) return;
    const std::string node = box->name;
    setFolded(std::string(around->name), true);
    selectBox(*diagram_.boxOf(node), false);
    scrollToSelection();
}

void GraphView::foldAll(bool folded) {
    folding_ = {folded};
    autoFits_ = true;
    rebuild();
    scrollToSelection();
}

void GraphView::drawBackground(QPainter* painter, const QRectF& area) {
    painter->fillRect(area, theme().card);
    const QRectF near = area.adjusted(-170, -30, 170, 30);  // Labels reach beyond their boxes.
    DiagramPainter draw(*painter, font());
    for (const Frame& frame : diagram_.frames) draw.fillFrame(frame);
    for (const Frame& frame : diagram_.frames) {
        if (near.intersects(frame.rect)) draw.drawFrame(frame);
    }
    std::vector<const Link*> links;
    for (const Link& link : diagram_.links) {
        if (near.intersects(link.path.controlPointRect().adjusted(-1, -1, 1, 1))) links.push_back(&link);
    }
    for (const Link* link : links) draw.drawLink(*link, isHighlighted(*link));
    const std::map<std::string, Heat> heats = heatByNode(editor_);
    for (const NodeBox& box : diagram_.boxes) {
        if (!near.intersects(box.rect)) continue;
        draw.drawBox(box, isHighlighted(box));
        if (editor_.colorMeasure() != nullptr && box.severity != Severity::Error)
            draw.drawHeat(box, worstIn(box, heats));
        const auto range = editor_.dryRun().ranges.find(box.nodes.back());
        if (range != editor_.dryRun().ranges.end()) draw.drawRange(box, range->second);
    }
    // All the casts into one box give the same format, so only the leftmost is labelled.
    std::ranges::sort(links, {}, [](const Link* link) { return link->castPosition.x(); });
    std::set<size_t> named;
    for (const Link* link : links) draw.drawCast(*link, link->cast && named.insert(link->to).second);
    for (const NodeBox& box : diagram_.boxes) {
        if (box.mark && near.intersects(box.rect)) draw.drawMark(box, *box.mark);
    }
}

void GraphView::paintEvent(QPaintEvent* event) {
    QGraphicsView::paintEvent(event);
    QPainter painter(viewport());
    painter.setPen(theme().faint);
    const QRect inner = viewport()->rect().adjusted(30, 0, -30, 0);
    if (diagram_.boxes.empty()) {
        painter.drawText(inner, Qt::AlignCenter | Qt::TextWordWrap,
                         tr("This model has no layers yet.\nDrag an InputLayer here from the palette, or type its name "
                            "there and press Enter.\nThe Data page can also propose a whole model."));
    }
    const QString text = caption();
    if (text.isEmpty()) return;
    const int flags = Qt::AlignHCenter | Qt::AlignBottom | Qt::TextWordWrap;
    const QRect area = painter.boundingRect(inner.adjusted(0, 0, 0, -12), flags, text);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.setBrush(theme().tint);
    painter.drawRoundedRect(area.adjusted(-10, -5, 10, 5), 8, 8);
    painter.setPen(theme().text);
    painter.drawText(area, flags, text);
}

void GraphView::wheelEvent(QWheelEvent* event) {
    const QPoint turn = event->angleDelta(), at = event->position().toPoint();
    if (!event->modifiers().testFlag(Qt::ControlModifier)) {
        const QPoint pixels = event->pixelDelta().isNull() ? turn * 0.6 : event->pixelDelta();
        return scrollBy(event->modifiers().testFlag(Qt::ShiftModifier) ? -pixels.transposed() : -pixels);
    }
    const QPointF held = mapToScene(at);
    zoomBy(std::pow(1.0015, turn.y()));
    scrollBy(mapFromScene(held) - at);
}

bool GraphView::viewportEvent(QEvent* event) {
    if (event->type() == QEvent::ToolTip) {
        const auto* help = static_cast<QHelpEvent*>(event);
        QToolTip::showText(help->globalPos(), plainToolTip(toolTipAt(mapToScene(help->pos()))), this);
        return true;
    }
    const bool handled = QGraphicsView::viewportEvent(event);
    if (event->type() == QEvent::Resize) autoFits_ ? resetView() : updateSceneRect();
    return handled;
}

QString GraphView::toolTipAt(QPointF point) const {
    if (const NodeBox* const box = diagram_.boxAt(point)) {
        if (box->mark) return box->title + ": " + box->mark->text;
        if (!box->problems.empty()) return box->title + ": " + box->problems.mid(0, 3).join(' ');
        const QString policy = box->policy && !box->severalPolicies ? describePolicy(*box->policy) : "";
        return QString("%1: %2, %3. %4")
            .arg(box->title, box->kind, box->shape, box->isBlock ? tr("Double-click to unfold.") : policy);
    }
    if (diagram_.handleAt(point) != nullptr) return tr("Fold this block");
    const Link* const link = diagram_.linkNear(point, 8);
    if (link == nullptr) return {};
    QStringList sentences;
    if (link->wire.port != kMainPort) sentences << fieldLabel(link->wire.port);
    if (const auto& cast = link->cast)
        sentences << tr("Cast from %1 to %2")
                         .arg(cast->first ? qs(cast->first->name()) : tr("integers"), qs(cast->second.name()));
    return sentences.join(". ");
}

}  // namespace mantissa
