#pragma once

#include <QAbstractTableModel>

#include "engine/project/editing/project_analysis.h"

namespace mantissa {

/// A row for the whole model and one for each layer; a column for each variant after the fixed ones.
class LayerTableModel : public QAbstractTableModel {
    Q_OBJECT

public:
    enum Column { Name, Class, OutputShape, Parameters, Range, FirstVariant };
    static constexpr int kWholeModelRow = 0;

    struct Cell {
        Policy policy;
        bool own;  // Set here, and not inherited.
    };

    using QAbstractTableModel::QAbstractTableModel;

    /// `ranges` are by node.
    void setStudy(const ProjectAnalysis& analysis, const std::map<std::string, ValueRange>& ranges);
    /// Empty where the cell takes no policy.
    std::optional<Cell> policyAt(const QModelIndex& index) const;
    /// Empty for the whole model.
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
        bool faulty = false;
    };

    static std::vector<Row> rowsOf(const ProjectAnalysis& analysis, const std::map<std::string, ValueRange>& ranges);
    QString displayed(const QModelIndex& index) const;

    std::vector<Row> rows_;
    std::vector<Variant> variants_;
};

}  // namespace mantissa
