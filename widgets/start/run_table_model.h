#pragma once

#include <QAbstractTableModel>

#include "engine/runs/run_log.h"

namespace mantissa {

/// The table model of the stored runs, newest first.
class RunTableModel : public QAbstractTableModel {
    Q_OBJECT

public:
    enum Column {
        Id,
        Started,
        Title,
        Policy,
        Framework,
        Status,
        Judged,
        Steps,
        Skipped,
        Result,
        Twin,
        Note,
        ColumnCount
    };

    using QAbstractTableModel::QAbstractTableModel;

    void setRuns(std::vector<RunLog> oldestFirst);
    const RunLog& runAt(int row) const { return runs_.at(row); }

    int rowCount(const QModelIndex& parent) const override {
        return parent.isValid() ? 0 : static_cast<int>(runs_.size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    std::vector<RunLog> runs_;
};

}  // namespace mantissa
