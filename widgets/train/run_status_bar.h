#pragma once

#include <QProgressBar>
#include <QStatusBar>

#include "engine/runs/run_log.h"
#include "widgets/common/labels.h"
#include "widgets/train/run_tool_bar.h"

namespace mantissa {

/// The window's status bar: the state, progress and speed of the shown runs, and the arithmetic that they use.
class RunStatusBar : public QStatusBar {
    Q_OBJECT

public:
    RunStatusBar();

    void showRuns(const std::vector<RunLog>& runs, RunState state);

private:
    QLabel* stage_ = makeLabel({});
    QProgressBar* progress_ = new QProgressBar;
    QLabel* stats_ = makeLabel({});
    QLabel* arithmetic_ = makeLabel({});
};

}  // namespace mantissa
