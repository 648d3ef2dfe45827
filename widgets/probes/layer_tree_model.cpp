#include "widgets/probes/layer_tree_model.h"

#include <cmath>
#include <unordered_map>

#include "engine/project/editing/block_finder.h"
#include "widgets/common/qt_strings.h"
#include "widgets/icons.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

/// Replaces `worst` if `value` is worse. A NaN is only the trace of an earlier layer's fault, so any number beats it.
void keepWorse(std::optional<double>& worst, std::optional<double> value, bool lowIsWorse) {
    if (value) worst = !worst ? *value : lowIsWorse ? std::fmin(*worst, *value) : std::fmax(*worst, *value);
}

}  // namespace

void LayerTreeModel::showRun(const RunLog* run, const Measure& measure, size_t probe,
                             const std::vector<std::string>& faulty) {
    if (run != nullptr && run->probes.empty()) run = nullptr;
    const int64_t id = run == nullptr ? -1 : run->info.id;
    const bool isNewRun = std::exchange(runId_, id) != id;
    const bool hasNewCells = std::exchange(measure_, &measure) != &measure || isNewRun ||
                             (run != nullptr && run->probes.size() != steps_.size());
    if (run == nullptr ? !isNewRun : !hasNewCells && probe == probe_ && faulty == faulty_) return;
    std::tie(probe_, faulty_) = std::pair(probe, faulty);
    if (isNewRun) {
        beginResetModel();
        buildTree(run == nullptr ? ProbeRecord{} : run->probes.front());
        steps_.clear();
        colorScale_.reset();
    }
    if (run != nullptr && hasNewCells) readHistories(*run);
    if (run != nullptr) readProbe(run->probes.at(probe), faulty);
    if (!isNewRun) return rearrange();
    arrange();
    endResetModel();
}

void LayerTreeModel::buildTree(const ProbeRecord& probe) {
    std::vector<std::vector<std::string>> paths;
    paths.reserve(probe.layers.size());
    std::unordered_map<std::string, int> sizes;
    for (const LayerStatistics& layer : probe.layers) {
        for (const std::string& path : paths.emplace_back(pathsAbove(layer.layer))) ++sizes[path];
    }
    // A module's own operations go into the group of its submodules.
    for (size_t i = 0; i < paths.size(); ++i) {
        if (const auto group = sizes.find(probe.layers[i].layer); group != sizes.end()) {
            paths[i].push_back(group->first);
            ++group->second;
        }
    }
    nodes_ = {{.layers = static_cast<int>(probe.layers.size())}};
    leaves_.clear();
    std::unordered_map<std::string, size_t> groups;
    for (size_t i = 0; i < paths.size(); ++i) {
        size_t parent = kRoot;
        for (const std::string& path : paths[i]) {
            // A group of one layer, or of all its parent's, would only be one more click.
            if (sizes[path] == 1 || sizes[path] == nodes_[parent].layers) continue;
            const auto [group, isNew] = groups.try_emplace(path, nodes_.size());
            if (isNew) nodes_.push_back({.path = path, .parent = parent, .layers = sizes[path]});
            parent = group->second;
        }
        leaves_.push_back(nodes_.size());
        nodes_.push_back({probe.layers[i].layer, parent});
    }
}

void LayerTreeModel::readHistories(const RunLog& run) {
    const size_t probes = run.probes.size();
    const ColorScale& scale = colorScale_.emplace(*measure_, run.probes);
    steps_.clear();
    histories_.assign(nodes_.size() * probes, {});
    for (const ProbeRecord& probe : run.probes) {
        for (size_t i = 0; i < std::min(leaves_.size(), probe.layers.size()); ++i) {
            if (const std::optional<double> value = measure_->of(probe.layers[i]))
                histories_[leaves_[i] * probes + steps_.size()] = {static_cast<float>(*value),
                                                                   static_cast<float>(scale.levelOf(*value))};
        }
        steps_.push_back(probe.step);
    }
    for (size_t node = nodes_.size() - 1; node != kRoot; --node) {
        for (size_t probe = 0; probe < probes; ++probe) {
            const Cell own = histories_[node * probes + probe];
            Cell& parents = histories_[nodes_[node].parent * probes + probe];
            if (own.level > parents.level) parents = own;
        }
    }
}

void LayerTreeModel::readProbe(const ProbeRecord& probe, const std::vector<std::string>& faulty) {
    for (size_t i = 0; Node & node : nodes_)
        std::tie(node.headroom, node.error, node.rank, node.worstLeaf, node.isFaulty) =
            std::tuple(std::nullopt, std::nullopt, probe.layers.size(), i++, false);
    for (size_t rank = 0; const LayerStatistics* layer : worstFirst(probe, faulty)) {
        const auto position = static_cast<size_t>(layer - probe.layers.data());
        if (position >= leaves_.size()) continue;
        Node& leaf = nodes_[leaves_[position]];
        std::tie(leaf.headroom, leaf.error, leaf.rank) = std::tuple(layer->headroom(), layer->addedError, rank++);
        leaf.isFaulty = std::ranges::count(faulty, layer->layer) > 0;
    }
    for (size_t i = nodes_.size() - 1; i != kRoot; --i) {
        const Node& node = nodes_[i];
        Node& group = nodes_[node.parent];
        keepWorse(group.headroom, node.headroom, true);
        keepWorse(group.error, node.error, false);
        group.isFaulty |= node.isFaulty;
        if (node.rank <= group.rank) std::tie(group.rank, group.worstLeaf) = std::pair(node.rank, node.worstLeaf);
    }
}

double LayerTreeModel::sortKeyOf(size_t node) const {
    switch (sortColumn_) {
        case Name: return static_cast<double>(node);
        case Headroom: return nodes_[node].headroom.value_or(NAN);
        case Error: return -nodes_[node].error.value_or(NAN);
        case History: {
            const float level = histories_[node * steps_.size() + probe_].level;
            return level < 0 ? NAN : -level;
        }
        default: return static_cast<double>(nodes_[node].rank);
    }
}

void LayerTreeModel::arrange() {
    std::vector<double> keys(nodes_.size());
    const double sign = sortColumn_ >= 0 && sortOrder_ == Qt::DescendingOrder ? -1 : 1;
    for (Node& node : nodes_) {
        node.rows.clear();
        node.row = -1;
    }
    for (size_t i = kRoot + 1; i < nodes_.size(); ++i) {
        keys[i] = std::isnan(sortKeyOf(i)) ? INFINITY : sign * sortKeyOf(i);  // Rows without a value come last.
        if (filter_.isEmpty()) {
            nodes_[nodes_[i].parent].rows.push_back(i);
        } else if (nodes_[i].layers == 0 && filter_.matches(nodes_[i].path)) {
            nodes_[kRoot].rows.push_back(i);
        }
    }
    for (Node& node : nodes_) {
        std::ranges::stable_sort(node.rows, {}, [&](size_t i) { return keys[i]; });
        for (int row = 0; const size_t child : node.rows) nodes_[child].row = row++;
    }
}

void LayerTreeModel::rearrange() {
    Q_EMIT layoutAboutToBeChanged({}, VerticalSortHint);
    arrange();
    for (const QModelIndex& old : persistentIndexList())
        changePersistentIndex(old, indexOfNode(nodeAt(old), old.column()));
    Q_EMIT layoutChanged({}, VerticalSortHint);
}

void LayerTreeModel::sort(int column, Qt::SortOrder order) {
    std::tie(sortColumn_, sortOrder_) = std::pair(column, order);
    rearrange();
}

void LayerTreeModel::setFilter(const LayerFilter& filter) {
    beginResetModel();
    filter_ = filter;
    arrange();
    endResetModel();
}

std::span<const LayerTreeModel::Cell> LayerTreeModel::historyAt(const QModelIndex& index) const {
    return std::span(histories_).subspan(nodeAt(index) * steps_.size(), steps_.size());
}

QModelIndex LayerTreeModel::indexOf(const std::string& layer) const {
    const auto leaf = std::ranges::find_if(leaves_, [&](size_t node) { return nodes_[node].path == layer; });
    return leaf == leaves_.end() || nodes_[*leaf].row < 0 ? QModelIndex() : indexOfNode(*leaf);
}

QModelIndex LayerTreeModel::index(int row, int column, const QModelIndex& parent) const {
    if (!hasIndex(row, column, parent)) return {};
    return indexOfNode(nodes_[nodeAt(parent)].rows[row], column);
}

QModelIndex LayerTreeModel::parent(const QModelIndex& child) const {
    const size_t group = child.isValid() && filter_.isEmpty() ? nodes_[nodeAt(child)].parent : kRoot;
    return group == kRoot ? QModelIndex() : indexOfNode(group);
}

int LayerTreeModel::rowCount(const QModelIndex& parent) const {
    if (parent.column() > 0) return 0;
    return static_cast<int>(nodes_[nodeAt(parent)].rows.size());
}

QString LayerTreeModel::textOf(const Node& node, int column) const {
    if (column == Name) {
        const size_t known = node.parent == kRoot || !filter_.isEmpty() ? 0 : nodes_[node.parent].path.size() + 1;
        if (known > node.path.size()) return tr("its own operations");
        return qs(node.path.substr(known)) + (node.layers == 0 ? "" : QString(" (%L1)").arg(node.layers));
    }
    if (column == Headroom && node.headroom)
        return std::isnan(*node.headroom) ? "NaN"
               : *node.headroom < 0       ? tr("overflows")
                                          : tr("%1 bits").arg(*node.headroom, 0, 'f', 1);
    // A layer that only passes a NaN on adds no error, but "0%" would look healthy.
    if (column == Error && node.error == 0.0 && std::isnan(node.headroom.value_or(0))) return "–";
    if (column == Error && node.error) return std::isnan(*node.error) ? "NaN" : qs(describePercent(*node.error));
    return column == History ? "" : "–";
}

QVariant LayerTreeModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) return {};
    const Node& node = nodes_[nodeAt(index)];
    const int column = index.column();
    switch (role) {
        case Qt::DisplayRole: return textOf(node, column);
        case Qt::ToolTipRole:
            return column == Name ? plainToolTip(qs(node.path)) : headerData(column, Qt::Horizontal, role);
        case Qt::TextAlignmentRole: return headerData(column, Qt::Horizontal, role);
        case Qt::DecorationRole: return column == Name && node.isFaulty ? icon(Glyph::Warning) : QVariant();
        case Qt::ForegroundRole:
            if (column == Name) return {};
            return column == Headroom && node.headroom.value_or(INFINITY) < 1 ? theme().danger : theme().faint;
        default: return {};
    }
}

QVariant LayerTreeModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal) return {};
    if (role == Qt::TextAlignmentRole) return int{Qt::AlignLeft | Qt::AlignVCenter};
    if (role == Qt::DisplayRole) return QStringList{tr("Layer"), tr("Headroom"), tr("Error"), ""}.value(section);
    if (role != Qt::ToolTipRole) return {};
    return plainToolTip(
        QStringList{tr("The worst come first. Click to sort them as the model runs them."),
                    tr("How many times the largest value can double before it overflows. Less than one bit is too "
                       "little. A format with float32's range has none shown."),
                    tr("The rounding error that the layer itself adds, as a share of its output's spread. One rounding "
                       "adds up to 0.4% of a value in bfloat16, and 0.05% in float16."),
                    tr("The chosen measure at each probed step. Ctrl and the wheel zoom, and a drag pans.")}
            .value(section));
}

}  // namespace mantissa
