#pragma once

#include <QAbstractTableModel>

#include "engine/project/editing/project_analysis.h"
#include "widgets/common/layer_filter.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// The item model of LayerTable. It has a row for the whole model and one for each layer, and after the fixed columns a
/// column for each variant.
class LayerTableModel : public QAbstractTableModel {
    Q_OBJECT

public:
    enum Column { Name, Class, OutputShape, Parameters, Range, FirstVariant };
    static constexpr int kWholeModelRow = 0;

    struct Cell {
        Policy policy;
        bool own;  // Whether the policy is set here, and not inherited from the whole model.
    };

    using QAbstractTableModel::QAbstractTableModel;

    void showProject(const EditorState& editor);
    void setFilter(const LayerFilter& filter);
    /// With no column, the layers are in the order in which they run. The whole model's row stays first.
    void sort(int column, Qt::SortOrder order) override;
    /// Returns nothing for a cell that takes no policy.
    std::optional<Cell> policyAt(const QModelIndex& index) const;
    /// Returns the name of a row's layer, or an empty string for the whole model's row.
    std::string layerAt(int row) const { return row == kWholeModelRow ? "" : rowAt(row).layer; }

    int rowCount(const QModelIndex& parent) const override {
        return parent.isValid() ? 0 : static_cast<int>(shown_.size());
    }
    int columnCount(const QModelIndex& parent) const override {
        return parent.isValid() ? 0 : FirstVariant + static_cast<int>(variants_.size());
    }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    struct Row {
        std::string layer{};
        QString name{};
        QString className{};
        QString shape{};
        int64_t parameters = 0;
        QString range{};
        QString help{};
        bool hasError = false;
    };

    static std::vector<Row> rowsOf(const EditorState& editor);
    const Row& rowAt(int row) const { return rows_[shown_.at(row)]; }
    std::optional<Cell> policyOf(const Row& row, int column) const;
    QString displayText(const Row& row, int column) const;
    /// Returns the rows that the filter leaves, in the chosen order.
    std::vector<size_t> arrange() const;
    void rearrange();

    std::vector<Row> rows_;
    std::vector<size_t> shown_;  // Indices into rows_.
    std::vector<Variant> variants_;
    LayerFilter filter_;
    int sortColumn_ = -1;
    Qt::SortOrder sortOrder_ = Qt::AscendingOrder;
};

}  // namespace mantissa
