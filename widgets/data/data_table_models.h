#pragma once

#include <QAbstractTableModel>

#include "widgets/editor_state.h"

namespace mantissa {

/// The base of the table models that describe the data that was last read.
class DataTableModel : public QAbstractTableModel {
    Q_OBJECT

public:
    using QAbstractTableModel::QAbstractTableModel;

    void setDataSummary(std::shared_ptr<const DataSummary> dataSummary);

protected:
    const DataSummary& dataSummary() const { return *dataSummary_; }

private:
    std::shared_ptr<const DataSummary> dataSummary_ = std::make_shared<DataSummary>();
};

/// One row for each of the data's columns or arrays, with a check box for those that are features.
class ColumnsModel : public DataTableModel {
    Q_OBJECT

public:
    enum Column : int { Name, Use, Missing, Contents, Count };

    ColumnsModel(EditorState& editor, QObject* parent) : DataTableModel(parent), editor_(editor) {}

    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : Count; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;

private:
    bool isFeature(const ColumnSummary& column) const;

    EditorState& editor_;
};

/// The first rows of the data.
class FirstRowsModel : public DataTableModel {
    Q_OBJECT

public:
    using DataTableModel::DataTableModel;

    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex& parent) const override;
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    /// Returns a column's text colour, which highlights the target and dims unused columns.
    QVariant colorOf(int column) const;
};

}  // namespace mantissa
