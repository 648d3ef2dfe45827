#pragma once

#include <QFrame>
#include <QLabel>
#include <span>

#include "engine/runs/run_log.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// The verdict on each run that has ended. It is hidden while there is none.
class VerdictBar : public QFrame {
    Q_OBJECT

public:
    VerdictBar();

    /// `styles` begins with one for each run.
    void showRuns(std::span<const RunLog> runs, std::span<const SeriesStyle> styles);

private:
    QLabel* text_;
};

}  // namespace mantissa
