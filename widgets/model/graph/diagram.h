#pragma once

#include <QPainterPath>
#include <QString>

#include "engine/project/editing/graph_editor.h"
#include "engine/project/editing/project_analysis.h"

namespace mantissa {

inline constexpr QSizeF kBoxSize{236, 46};

/// A node, or a folded block of them.
struct NodeBox {
    std::string name;  // The node's or the block's.
    bool isBlock = false;
    std::vector<std::string> nodes{};  // In the order in which they work.
    QRectF rect{};
    QPointF home{};  // Of a loose one that waits to be put somewhere.
    QString title{}, kind{}, shape{};
    /// None for an input. A block has its first layer's.
    std::optional<Policy> policy{};
    bool ownPolicy = false;
    bool severalPolicies = false;
    std::optional<Format> format{};  // That it computes in, or an input arrives in.
    bool isInput = false, isOutput = false, isLoose = true;
    std::optional<Severity> trouble{};
    QStringList problems{};  // The gravest first.

    QPointF inlet() const { return {rect.center().x(), rect.top()}; }
    QPointF outlet() const { return {rect.center().x(), rect.bottom()}; }
    QRectF policyArea() const {
        return {rect.left() + 96, rect.center().y(), rect.width() - 102, rect.height() / 2 - 3};
    }
    bool isIn(const NodeNames& names) const;
};

struct Link {
    size_t from, to;  // Boxes.
    Wire wire;
    QPainterPath path{};
    /// The formats that its values are cast from and to, if they are. Integers have none.
    std::optional<std::pair<std::optional<Format>, Format>> cast{};
    QPointF mark{};  // Where that is shown.
};

/// The outline of a block that is not folded.
struct Frame {
    std::string name;
    QString title;
    std::vector<std::string> nodes;
    QRectF rect;

    QRectF handle() const { return {rect.left() - 20, rect.top(), 20, 20}; }
};

/// Which blocks are folded.
struct Folding {
    std::optional<bool> all{};  // Unless it is set, those of a large model are.
    std::map<std::string, bool> chosen{};
};

/// A model as it is drawn under one variant.
struct Diagram {
    std::vector<NodeBox> boxes;
    std::vector<Link> links;
    std::vector<Frame> frames;
    QRectF bounds;

    // Each is null where there is none.
    const NodeBox* boxAt(QPointF point) const;
    const NodeBox* outletAt(QPointF point) const;
    const Link* linkNear(QPointF point, double reach) const;
    const Frame* handleAt(QPointF point) const;
    const NodeBox* boxOf(const std::string& node) const;
    /// Where an arrow key leads.
    const NodeBox* neighbourOf(const NodeBox& box, QPointF direction) const;
};

Diagram makeDiagram(const ProjectAnalysis& analysis, size_t variant, const Folding& folding);

/// Leaves and arrives vertically, through each point.
QPainterPath wirePath(const QList<QPointF>& points);

}  // namespace mantissa
