#pragma once

#include <QComboBox>
#include <QLineEdit>
#include <QSpinBox>

#include "widgets/common/table_views.h"
#include "widgets/compare/job_bar.h"
#include "widgets/compare/run_tree.h"

namespace mantissa {

/// The Compare page's side panel, where the user ticks stored runs to compare, or sets up a sweep that trains new ones.
class RunPicker : public QWidget {
    Q_OBJECT

public:
    RunPicker();

    JobBar& sweepBar() { return *sweep_; }
    void setRuns(const std::vector<RunLog>& oldestFirst);
    /// The ids of the ticked runs, in ascending order. A run may be chosen before setRuns() has listed it.
    const std::vector<int64_t>& chosen() const { return tree_->ticked(); }
    void choose(std::vector<int64_t> ids) { tree_->tick(std::move(ids)); }

    int64_t seeds() const { return seeds_->value(); }
    /// Returns "KEY=VALUES", as the --vary option takes it, or an empty string if nothing is varied.
    std::string variation() const;
    void setSweep(int64_t seeds, const std::string& variation);

Q_SIGNALS:
    void chosenChanged();

private:
    QWidget* makeSweepCard();

    RunTree* tree_ = new RunTree;
    QLineEdit* filter_ =
        makeFilterBox("runFilter", tr("Show only the runs with this project, variant, seed or verdict"));
    QLabel* placeholder_ = makeParagraph(tr("The store has no runs yet. Press Run, or start a sweep."));
    QSpinBox* seeds_ = new QSpinBox;
    QComboBox* key_ = new QComboBox;
    QLineEdit* values_ = new QLineEdit;
    JobBar* sweep_ = new JobBar("sweep", tr("Sweep"));
};

}  // namespace mantissa
