#pragma once

#include <QAbstractItemModel>

#include "engine/runs/run_log.h"
#include "widgets/common/layer_filter.h"
#include "widgets/probes/color_scale.h"

namespace mantissa {

/// A run's layers, grouped by the paths in their names, with what the probes found. A group shows the worst of its
/// layers. Under a filter, the layers that match are one flat list.
class LayerTreeModel : public QAbstractItemModel {
    Q_OBJECT

public:
    enum Column { Name, Headroom, Error, History, ColumnCount };

    /// One probe's value of the measure.
    struct Cell {
        float value = 0;
        float level = -1;  // Its place on the colour scale. It is negative if the measure does not apply.
    };

    using QAbstractItemModel::QAbstractItemModel;

    /// Copies what it shows. Headroom and error are those of the probe with that index. `faulty` has the layers that
    /// findings name, the gravest first. `run` may be null.
    void showRun(const RunLog* run, const Measure& measure, size_t probe, const std::vector<std::string>& faulty);
    void setFilter(const LayerFilter& filter);
    /// With no column, the worst layers come first. Ascending order is the model's own for Name, and otherwise also
    /// puts the worst first.
    void sort(int column, Qt::SortOrder order) override;

    /// The steps that were probed.
    const std::vector<int64_t>& steps() const { return steps_; }
    const Measure& measure() const { return *measure_; }
    const std::optional<ColorScale>& colorScale() const { return colorScale_; }
    /// Returns a cell for each probe.
    std::span<const Cell> historyAt(const QModelIndex& index) const;
    /// Returns the name of a layer, or the path of a group.
    const std::string& pathAt(const QModelIndex& index) const { return nodes_[nodeAt(index)].path; }
    /// For a group, returns its worst layer.
    const std::string& layerAt(const QModelIndex& index) const { return nodes_[nodes_[nodeAt(index)].worstLeaf].path; }
    QModelIndex indexOf(const std::string& layer) const;

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex&) const override { return ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    static constexpr size_t kRoot = 0;
    /// Qt hashes an index by adding its row and its id. Consecutive ids collide, and make sorting ten times slower.
    static constexpr quintptr kIdStride = 2'654'435'761;

    /// A layer or a group. It comes after its parent in nodes_.
    struct Node {
        std::string path{};
        size_t parent = kRoot;
        std::vector<size_t> rows{};  // Its children as they are shown.
        int row = -1;                // Negative if the filter leaves it out.
        int layers = 0;              // How many a group holds.
        std::optional<double> headroom{}, error{};
        size_t rank = 0;  // Its place when the worst come first.
        size_t worstLeaf = 0;
        bool isFaulty = false;
    };

    static size_t nodeAt(const QModelIndex& index) { return index.internalId() / kIdStride; }
    QModelIndex indexOfNode(size_t node, int column = 0) const {
        return createIndex(nodes_[node].row, column, node * kIdStride);
    }
    void buildTree(const ProbeRecord& probe);
    void readHistories(const RunLog& run);
    void readProbe(const ProbeRecord& probe, const std::vector<std::string>& faulty);
    /// Fills in `rows` and `row`, from the filter and the order.
    void arrange();
    void rearrange();
    double sortKeyOf(size_t node) const;
    QString textOf(const Node& node, int column) const;

    std::vector<Node> nodes_{1};
    std::vector<size_t> leaves_;  // The node of each of a probe's layers.
    std::vector<int64_t> steps_;
    std::vector<Cell> histories_;  // [node][probe]
    int64_t runId_ = -1;
    size_t probe_ = 0;
    std::vector<std::string> faulty_;
    const Measure* measure_ = measures().data();
    std::optional<ColorScale> colorScale_;
    LayerFilter filter_;
    int sortColumn_ = -1;
    Qt::SortOrder sortOrder_ = Qt::AscendingOrder;
};

}  // namespace mantissa
