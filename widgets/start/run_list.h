#pragma once

#include "widgets/common/card.h"
#include "widgets/common/labels.h"
#include "widgets/common/table_sorter.h"
#include "widgets/common/table_views.h"
#include "widgets/start/run_table_model.h"

namespace mantissa {

/// The Start page's table of stored runs, with the commands that act on the selected ones.
class RunList : public Card {
    Q_OBJECT

public:
    RunList();

    void setRuns(std::vector<RunLog> runs);
    /// `name` is empty for the store that the window started with.
    void setStoreName(const QString& name);

Q_SIGNALS:
    void showRequested(const std::vector<int64_t>& runs);
    void exportRequested(const std::vector<int64_t>& runs);
    void projectRequested(int64_t run);
    void trainedModelRequested(int64_t run);
    void resumeRequested(int64_t run);
    void forkRequested(const mantissa::RunLog& run);
    void editRequested(const mantissa::RunLog& run);
    void deleteRequested(const std::vector<int64_t>& runs, bool onlyCheckpoints);
    void storeRequested();

private:
    using Runs = std::vector<RunLog>;

    /// Returns the selected runs, oldest first.
    Runs selected() const;
    std::vector<int64_t> selectedIds() const;
    /// Adds an action that is enabled while some runs are selected and `isEnabledFor` accepts them.
    QAction* addCommand(const QString& text, const std::function<bool(const Runs&)>& isEnabledFor,
                        const std::function<void()>& command);
    void addButton(const char* name, QAction* action);

    RunTableModel* runs_ = new RunTableModel(this);
    TableSorter* sorter_ = new TableSorter(runs_, this);
    QTableView* table_ = makeTable(sorter_, "runs", tr("Runs"));
    QLabel* storeName_ = makeLabel({}, "faint");
    QLabel* noRuns_ = makeParagraph(tr("No runs yet. Choose an example and press Run: every run is kept here."));
};

}  // namespace mantissa
