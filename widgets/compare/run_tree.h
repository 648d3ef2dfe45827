#pragma once

#include <QStandardItemModel>
#include <QTreeView>

#include "engine/runs/run_log.h"
#include "widgets/common/table_sorter.h"

namespace mantissa {

/// A table of stored runs to tick, grouped by project and then by variant. A group's tick stands for those of its runs
/// that the filter leaves.
class RunTree : public QTreeView {
    Q_OBJECT

public:
    enum Column { Name, Id, Seed, Safety };

    RunTree();

    void setRuns(const std::vector<RunLog>& oldestFirst);
    void setFilterText(const QString& text);
    /// The ids are in ascending order. A run may be ticked before setRuns() has listed it.
    const std::vector<int64_t>& ticked() const { return ticked_; }
    void tick(std::vector<int64_t> ids);

Q_SIGNALS:
    void tickedChanged();

private:
    /// Also gives each group's name the whole of its row.
    void unfoldGroups();
    /// Returns the runs at or under the item, but for those that the filter hides.
    std::vector<int64_t> runsUnder(const QStandardItem* item) const;
    void showTicks(QStandardItem* item);
    void onItemChanged(const QStandardItem* item);

    QStandardItemModel* items_ = new QStandardItemModel(this);
    TableSorter* sorter_ = new TableSorter(items_, this);
    std::vector<int64_t> ticked_;
    QList<QStringList> listed_;  // The cells of each run, to tell whether anything has changed.
    bool isShowingTicks_ = false;
};

}  // namespace mantissa
