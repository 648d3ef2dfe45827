#pragma once

#include <QComboBox>
#include <QLineEdit>
#include <QListWidget>
#include <QSpinBox>

#include "engine/runs/run_log.h"
#include "widgets/compare/job_bar.h"

namespace mantissa {

/// Says which runs are to be compared: stored ones that are ticked, or those of a new sweep.
class RunPicker : public QWidget {
    Q_OBJECT

public:
    RunPicker();

    JobBar& sweepBar() { return *sweep_; }
    void setRuns(const std::vector<RunLog>& oldestFirst);
    /// Oldest first. They need not be listed yet.
    const std::vector<int64_t>& chosen() const { return chosen_; }
    void choose(std::vector<int64_t> ids);

    int64_t seeds() const { return seeds_->value(); }
    /// As --vary takes it. Empty for none.
    std::string variation() const;
    void setSweep(int64_t seeds, const std::string& variation);

Q_SIGNALS:
    void chosenChanged();

private:
    QWidget* makeSweepCard();
    void showTicks();

    std::vector<int64_t> chosen_;
    QListWidget* list_ = new QListWidget;
    QLabel* empty_ = makeParagraph(tr("The store has no runs yet. Press Run, or start a sweep."));
    QSpinBox* seeds_ = new QSpinBox;
    QComboBox* key_ = new QComboBox;
    QLineEdit* values_ = new QLineEdit;
    JobBar* sweep_ = new JobBar("sweep", tr("Sweep"));
};

}  // namespace mantissa
