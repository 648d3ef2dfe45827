#pragma once

#include <QPainterPath>
#include <QString>

#include "engine/project/editing/block_finder.h"
#include "engine/project/editing/graph_editor.h"
#include "engine/project/editing/project_analysis.h"
#include "widgets/layer_mark.h"

namespace mantissa {

inline constexpr QSizeF kBoxSize{236, 46};

/// The box that shows one node, or a folded block of nodes.
struct NodeBox {
    std::string name;  // The name of the node or the block.
    bool isBlock = false;
    std::vector<std::string> nodes{};  // In execution order.
    QRectF rect{};
    QPointF defaultPosition{};  // The default position of an unconnected box that the user has not placed.
    QString title{}, kind{}, shape{};
    /// An input has no policy. A block has that of its first layer.
    std::optional<Policy> policy{};
    bool ownPolicy = false;          // Whether a layer here overrides the model's policy.
    bool severalPolicies = false;    // Whether the layers of a block differ in policy.
    std::optional<Format> format{};  // The format that it computes in, or that an input arrives in.
    bool isInput = false, isOutput = false, isUnconnected = true;
    std::optional<Severity> severity{};  // The severity of its worst problem.
    QStringList problems{};              // The most severe first.
    std::optional<LayerMark> mark{};

    QPointF inputPort() const { return {rect.center().x(), rect.top()}; }
    QPointF outputPort() const { return {rect.center().x(), rect.bottom()}; }
    QRectF policyBadgeRect() const {
        return {rect.left() + 96, rect.center().y(), rect.width() - 102, rect.height() / 2 - 3};
    }
    /// Returns whether any of the box's nodes is among `names`.
    bool isIn(const NodeNames& names) const;
};

/// An edge of the diagram: the curve that shows one wire.
struct Link {
    size_t from, to;  // Indices into Diagram::boxes.
    Wire wire;
    QPainterPath path{};
    /// The source and target formats, if the values are cast on the way. An integer source has no format.
    std::optional<std::pair<std::optional<Format>, Format>> cast{};
    QPointF castPosition{};  // Where the cast's marker is drawn.
};

/// The outline of a block that is not folded.
struct Frame {
    std::string name;
    QString title;
    std::vector<std::string> nodes;
    QRectF rect;

    /// The button that folds the block.
    QRectF handle() const { return {rect.left() - 20, rect.top(), 20, 20}; }
};

/// Which blocks are folded.
struct FoldState {
    std::optional<bool> all{};             // The default. If it is unset, blocks are folded only in a large model.
    std::map<std::string, bool> chosen{};  // The user's choices, by block name.
};

/// The geometry and text of a model's graph under one variant, in scene coordinates.
struct Diagram {
    std::vector<NodeBox> boxes;
    std::vector<Link> links;
    std::vector<Frame> frames;
    QRectF bounds;

    // These return null if they find nothing.
    const NodeBox* boxAt(QPointF point) const;
    const NodeBox* outputPortAt(QPointF point) const;
    const Link* linkNear(QPointF point, double tolerance) const;
    const Frame* handleAt(QPointF point) const;
    const NodeBox* boxOf(const std::string& node) const;
    /// Returns the box that an arrow key moves the selection to.
    const NodeBox* neighbourOf(const NodeBox& box, QPointF direction) const;
};

Diagram makeDiagram(const ProjectAnalysis& analysis, const std::vector<Block>& blocks, size_t variant,
                    const FoldState& folding, const LayerMarks& marks = {});

/// Returns a path of cubic Bézier curves through the points, with a vertical tangent at each.
QPainterPath wirePath(const QList<QPointF>& points);

}  // namespace mantissa
