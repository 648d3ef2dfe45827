#include <QCoreApplication>
#include <algorithm>
#include <set>

#include "engine/model/catalogue.h"
#include "engine/project/editing/block_finder.h"
#include "engine/project/editing/graph_layout.h"
#include "engine/project/editing/module_blocks.h"
#include "widgets/common/qt_strings.h"
#include "widgets/model/graph/diagram.h"

namespace mantissa {
namespace {

constexpr double kRowPitch = 76, kGap = 44;
constexpr size_t kMaxUnfoldedNodes = 40, kNoBox = ~size_t{0};

/// Returns a problem's message without the "layer 'NAME': " in front, which the layer's own box need not repeat. The
/// prefix's wording is taken from Diagnostic::describe().
std::string withoutLayerPrefix(const Problem& problem, const std::string& layer) {
    const std::string prefix = Diagnostic{layer, ""}.describe();
    return problem.message.substr(problem.message.starts_with(prefix) ? prefix.size() : 0);
}

class DiagramBuilder {
    Q_DECLARE_TR_FUNCTIONS(Diagram)

public:
    DiagramBuilder(const ProjectAnalysis& analysis, size_t variant)
        : analysis_(analysis),
          graph_(analysis.project.graph),
          variant_(variant),
          model_(analysis.variants.at(variant).model) {
        for (size_t i = 0; i < graph_.nodes.size(); ++i) nodeIndex_.emplace(graph_.nodes[i].name, i);
        for (size_t i = 0; i < graph_.layers.size(); ++i) layerIndex_.emplace(graph_.layers[i].name, i);
        for (const Node& node : graph_.nodes) ++nodesByLayer_[node.layer];
    }

    Diagram run(const std::vector<Block>& blocks, const FoldState& folding, const LayerMarks& marks) && {
        addBoxes(blocks, folding);
        addProblems();
        addMarks(marks);
        addLinks();
        if (hasModules(graph_)) thinLinks();
        const GraphLayout layout = placeBoxes();
        routeLinks(layout);
        addFrames();
        for (const NodeBox& box : diagram_.boxes) diagram_.bounds |= box.rect;
        for (const Link& link : diagram_.links) diagram_.bounds |= link.path.controlPointRect();
        return std::move(diagram_);
    }

private:
    const LayerReport& reportOf(size_t node) const {
        return analysis_.variants[variant_].layers[layerIndex_.at(graph_.nodes[node].layer)];
    }

    const TensorType* typeOf(size_t node, size_t output = 0) const {
        return output < model_.results[node].size() ? &model_.program.tensors()[model_.results[node][output].tensor]
                                                    : nullptr;
    }

    void addBoxes(const std::vector<Block>& blocks, const FoldState& folding) {
        boxIndex_.assign(graph_.nodes.size(), kNoBox);
        std::vector<const Block*> hiddenIn(graph_.nodes.size());
        for (const Block& block : blocks) {
            if (hiddenIn[block.nodes.front()] != nullptr) continue;
            const auto chosen = folding.chosen.find(block.name);
            if (chosen == folding.chosen.end()
                    ? folding.all.value_or(graph_.nodes.size() > kMaxUnfoldedNodes && !block.isWrapper)
                    : chosen->second) {
                for (const size_t node : block.nodes) hiddenIn[node] = &block;
            } else {
                unfolded_.push_back(block);
            }
        }
        for (size_t node = 0; node < graph_.nodes.size(); ++node) {
            if (boxIndex_[node] == kNoBox)
                addBox(hiddenIn[node] == nullptr ? std::vector{node} : hiddenIn[node]->nodes, hiddenIn[node]);
        }
        for (const Output& output : graph_.outputs) {
            if (nodeIndex_.contains(output.source.node))
                diagram_.boxes[boxIndex_[nodeIndex_[output.source.node]]].isOutput = true;
        }
    }

    void addBox(const std::vector<size_t>& nodes, const Block* block) {
        const Policies& policies = analysis_.project.variants[variant_].policies;
        const LayerReport& first = reportOf(nodes.front());
        NodeBox box{block == nullptr ? graph_.nodes[nodes.front()].name : block->name, block != nullptr};
        box.title = qs(block == nullptr ? box.name : block->title);
        box.kind = block == nullptr ? qs(first.className) : tr("%L1 layers").arg(nodes.size());
        if (block != nullptr && !block->kind.empty()) box.kind = qs(block->kind);
        if (const Node& node = graph_.nodes[nodes.front()]; block == nullptr && node.code) {
            box.title = qs(shortModuleName(node.layer));
            // A module that calls others has several boxes, which its class would not tell apart.
            const auto next = layerIndex_.lower_bound(node.layer + '.');
            const bool hasSubmodules =
                node.layer == kRootModule || (next != layerIndex_.end() && next->first.starts_with(node.layer + '.'));
            if (hasSubmodules && nodesByLayer_.at(node.layer) > 1) box.kind = qs(joined(mainOperationsOf(*node.code)));
        }
        box.isInput = first.className == kInputClass;
        const TensorType* const type = typeOf(nodes.back());
        if (type != nullptr) box.shape = qs(describeSample(model_.results[nodes.back()].front().shape, "×"));
        if (!box.isInput) {
            box.policy = policies.of(first.name);
            box.format = first.policy.value_or(*box.policy).displayFormat();
            // A block under autocast often begins with a normalisation in float32, which is no reason to colour it so.
            if (block != nullptr && model_.widenedByFramework.contains(first.name))
                box.format = box.policy->displayFormat();
        } else if (type != nullptr && type->isReal()) {
            box.format = type->format;
        }
        for (const size_t node : nodes) {
            boxIndex_[node] = diagram_.boxes.size();
            box.nodes.push_back(graph_.nodes[node].name);
            box.ownPolicy |= policies.overrides.contains(graph_.nodes[node].layer);
            box.severalPolicies |= box.policy && policies.of(graph_.nodes[node].layer) != box.policy;
        }
        diagram_.boxes.push_back(std::move(box));
    }

    void addProblems() {
        std::multimap<std::string_view, size_t> boxes;
        for (size_t node = 0; node < graph_.nodes.size(); ++node)
            boxes.emplace(graph_.nodes[node].layer, boxIndex_[node]);
        for (const Problem& problem : analysis_.problems) {
            if (problem.severity == Severity::Note || problem.variant.value_or(variant_) != variant_) continue;
            for (const std::string& layer : problem.layers) {
                for (auto [entry, end] = boxes.equal_range(layer); entry != end; ++entry) {
                    NodeBox& box = diagram_.boxes[entry->second];
                    const QString text = asSentence(box.isBlock ? problem.message : withoutLayerPrefix(problem, layer));
                    box.severity = box.severity.value_or(problem.severity);
                    if (!box.problems.contains(text)) box.problems << text;
                }
            }
        }
    }

    /// A folded block has the mark of its first marked layer, and says how many others there are.
    void addMarks(const LayerMarks& marks) {
        std::map<size_t, std::vector<const LayerMarks::value_type*>> byBox;
        for (size_t node = 0; node < graph_.nodes.size(); ++node) {
            if (const auto mark = marks.find(graph_.nodes[node].layer); mark != marks.end())
                byBox[boxIndex_[node]].push_back(&*mark);
        }
        for (const auto& [index, inside] : byBox) {
            NodeBox& box = diagram_.boxes[index];
            LayerMark& mark = box.mark.emplace(inside.front()->second);
            if (box.isBlock) mark.text = qs(inside.front()->first) + ": " + mark.text;
            if (inside.size() > 1) mark.text += tr(", and %L1 more").arg(inside.size() - 1);
        }
    }

    void addLinks() {
        for (size_t node = 0; node < graph_.nodes.size(); ++node) {
            for (const auto& [port, sources] : graph_.nodes[node].ports) {
                for (size_t index = 0; index < sources.size(); ++index)
                    addLink(sources[index], node, {graph_.nodes[node].name, port, index});
            }
        }
    }

    void addLink(const Source& source, size_t node, Wire wire) {
        const auto from = nodeIndex_.find(source.node);
        if (from == nodeIndex_.end()) return;
        Link link{boxIndex_[from->second], boxIndex_[node], std::move(wire)};
        diagram_.boxes[link.from].isUnconnected = diagram_.boxes[link.to].isUnconnected = false;
        if (link.from == link.to) return;
        const TensorType* const type = typeOf(from->second, source.output);
        const LayerReport& reader = reportOf(node);
        // A module may cast some integers, such as positions, and keep others.
        if (type != nullptr && (type->isReal() || !graph_.nodes[node].code) && reader.policy &&
            dtypeOf(*type) != reader.policy->compute.name() && std::ranges::count(reader.casts, dtypeOf(*type)) > 0)
            link.cast = {type->isReal() ? std::optional(type->format) : std::nullopt, reader.policy->compute};
        diagram_.links.push_back(std::move(link));
    }

    /// Draws one wire for all the tensors between two modules. One that every block reads, as it does a mask or the
    /// rotary angles, is wired only to the first, and its box says how many more there are.
    void thinLinks() {
        constexpr size_t kMaxReaders = 4;
        std::map<size_t, std::set<size_t>> readers;
        std::vector<Link> distinct;
        for (Link& link : diagram_.links) {
            if (readers[link.from].insert(link.to).second) distinct.push_back(std::move(link));
        }
        std::erase_if(distinct, [&](const Link& link) {
            return readers[link.from].size() > kMaxReaders && link.to != *readers[link.from].begin();
        });
        diagram_.links = std::move(distinct);
        for (const auto& [box, all] : readers) {
            if (all.size() > kMaxReaders) diagram_.boxes[box].kind = tr("also into %L1 more").arg(all.size() - 1);
        }
    }

    QPointF offsetOf(const NodeBox& box) const {
        const auto offset = analysis_.project.offsets.find(box.nodes.front());
        return offset == analysis_.project.offsets.end() ? QPointF() : QPointF(offset->second.x, offset->second.y);
    }

    /// Puts the first boxes of each unfolded block below all that feeds the block, so that a decoder's frame does not
    /// enclose the encoder.
    BoxPairs orderOfFrames() const {
        BoxPairs order;
        for (const Block& block : unfolded_) {
            std::set<size_t> inside, feeders;
            for (const size_t node : block.nodes) inside.insert(boxIndex_[node]);
            std::set<size_t> firsts = inside;
            for (const Link& link : diagram_.links) {
                if (!inside.contains(link.to)) continue;
                if (inside.contains(link.from)) {
                    firsts.erase(link.to);
                } else {
                    feeders.insert(link.from);
                }
            }
            for (const size_t first : firsts) {
                if (diagram_.boxes[first].isUnconnected) continue;
                for (const size_t feeder : feeders) order.emplace_back(feeder, first);
            }
        }
        return order;
    }

    /// Positions the boxes. Unconnected ones take no part in the layout, so that adding one moves nothing else.
    GraphLayout placeBoxes() {
        std::vector<NodeBox>& boxes = diagram_.boxes;
        std::vector<size_t> layoutIndex;
        layoutIndex.reserve(boxes.size());
        size_t connectedCount = 0;
        for (const NodeBox& box : boxes) layoutIndex.push_back(box.isUnconnected ? kNoBox : connectedCount++);
        BoxPairs links, order = hasModules(graph_) ? orderOfFrames() : BoxPairs{};
        for (auto& pair : order) pair = {layoutIndex[pair.first], layoutIndex[pair.second]};
        links.reserve(diagram_.links.size());
        for (const Link& link : diagram_.links) links.emplace_back(layoutIndex[link.from], layoutIndex[link.to]);
        GraphLayout layout = layOutGraph(connectedCount, links, std::move(order), kBoxSize.width(), kGap);
        origin_ = connectedCount == 0 ? 0 : layout.boxes.front().x;

        const auto centerAt = [](NodeBox& box, QPointF centre) {
            box.rect = {{}, kBoxSize};
            box.rect.moveCenter(centre);
        };
        double right = -kBoxSize.width() / 2 - kGap;
        for (size_t i = 0; i < boxes.size(); ++i) {
            if (boxes[i].isUnconnected) continue;
            centerAt(boxes[i], pointOf(layout.boxes[layoutIndex[i]]) + offsetOf(boxes[i]));
            right = std::max(right, boxes[i].rect.right());
        }
        // An unconnected box that the user has placed uses its offset as its position. The others form a column.
        for (int row = 0; NodeBox & box : boxes) {
            if (!box.isUnconnected) continue;
            if (!analysis_.project.offsets.contains(box.name))
                box.defaultPosition = {right + kGap + kBoxSize.width() / 2, kRowPitch * row++};
            centerAt(box, box.defaultPosition + offsetOf(box));
        }
        return layout;
    }

    QPointF pointOf(const LayoutPoint& spot) const { return {spot.x - origin_, spot.row * kRowPitch}; }

    void routeLinks(const GraphLayout& layout) {
        std::vector<QList<QPointF>> routes;
        std::vector<std::vector<size_t>> arriving(diagram_.boxes.size());
        for (size_t i = 0; i < diagram_.links.size(); ++i) {
            const NodeBox &from = diagram_.boxes[diagram_.links[i].from], &to = diagram_.boxes[diagram_.links[i].to];
            QList<QPointF>& route = routes.emplace_back(QList{from.outputPort()});
            const QPointF shift = (offsetOf(from) + offsetOf(to)) / 2, half(0, kBoxSize.height() / 2);
            for (const LayoutPoint& bend : layout.bends[i])
                route << pointOf(bend) + shift - half << pointOf(bend) + shift + half;
            arriving[diagram_.links[i].to].push_back(i);
        }
        for (size_t box = 0; box < arriving.size(); ++box) {
            std::vector<size_t>& links = arriving[box];
            std::ranges::stable_sort(links, {}, [&](size_t i) { return routes[i].back().x(); });
            const auto count = static_cast<double>(links.size());
            const double spacing = std::min(56.0, kBoxSize.width() * 0.8 / count);
            for (double position = (1 - count) / 2; const size_t i : links) {
                const QPointF end = diagram_.boxes[box].inputPort() + QPointF(spacing * position++, 0);
                Link& link = diagram_.links[i];
                link.castPosition = (routes[i].back() + end) / 2;
                link.path = wirePath(routes[i] << end);
            }
        }
    }

    /// Outlines the unfolded blocks. Inner blocks come first, so that each outer frame can enclose theirs.
    void addFrames() {
        std::vector<QRectF> occupied;
        occupied.reserve(diagram_.boxes.size());
        for (const NodeBox& box : diagram_.boxes) occupied.push_back(box.rect);
        for (auto block = unfolded_.rbegin(); block != unfolded_.rend(); ++block) {
            Frame frame{block->name, qs(block->title), {}, {}};
            for (const size_t node : block->nodes) {
                frame.nodes.push_back(graph_.nodes[node].name);
                frame.rect |= occupied[boxIndex_[node]];
            }
            frame.rect.adjust(-10, -5, 10, 5);
            occupied[boxIndex_[block->nodes.front()]] = frame.rect | frame.handle();
            diagram_.bounds |= frame.rect | frame.handle();
            diagram_.frames.push_back(std::move(frame));
        }
    }

    const ProjectAnalysis& analysis_;
    const Graph& graph_;
    size_t variant_;
    const LoweredModel& model_;
    std::map<std::string_view, size_t> nodeIndex_, layerIndex_, nodesByLayer_;
    std::vector<size_t> boxIndex_;  // The index of each node's box.
    std::vector<Block> unfolded_;
    double origin_ = 0;
    Diagram diagram_;
};

}  // namespace

Diagram makeDiagram(const ProjectAnalysis& analysis, const std::vector<Block>& blocks, size_t variant,
                    const FoldState& folding, const LayerMarks& marks) {
    return DiagramBuilder(analysis, variant).run(blocks, folding, marks);
}

}  // namespace mantissa
