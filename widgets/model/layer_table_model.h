#pragma once

#include <QAbstractTableModel>

#include "engine/project/editing/project_analysis.h"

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

    /// `ranges` holds the dry run's output ranges, by node name.
    void setAnalysis(const ProjectAnalysis& analysis, const std::map<std::string, ValueRange>& ranges);
    /// Returns nothing for a cell that takes no policy.
    std::optional<Cell> policyAt(const QModelIndex& index) const;
    /// Returns the name of a row's layer, or an empty string for the whole model's row.
    std::string layerAt(int row) const { return row == kWholeModelRow ? "" : rows_.at(row).name.toStdString(); }

    int rowCount(const QModelIndex& parent) const override {
        return parent.isValid() ? 0 : static_cast<int>(rows_.size());
    }
    int columnCount(const QModelIndex& parent) const override {
        return parent.isValid() ? 0 : FirstVariant + static_cast<int>(variants_.size());
    }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    struct Row {
        QString name;
        QString className{};
        QString shape{};
        int64_t parameters = 0;
        QString range{};
        QString help{};
        bool hasError = false;
    };

    static std::vector<Row> rowsOf(const ProjectAnalysis& analysis, const std::map<std::string, ValueRange>& ranges);
    QString displayText(const QModelIndex& index) const;

    std::vector<Row> rows_;
    std::vector<Variant> variants_;
};

}  // namespace mantissa
