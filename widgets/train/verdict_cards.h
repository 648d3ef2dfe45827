#pragma once

#include <QBoxLayout>
#include <QScrollArea>

#include "widgets/train/next_step.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// A row with a card for each run: its status, the reason, the worst layer, the memory saved and the next step.
class VerdictCards : public QScrollArea {
    Q_OBJECT

public:
    VerdictCards();

    /// There is a verdict and a style for each run. A run that is still training is judged by what it has shown so far.
    void showRuns(std::span<const RunLog> runs, std::span<const Verdict> verdicts, std::span<const SeriesStyle> styles);

Q_SIGNALS:
    void layerRequested(size_t run, const mantissa::EventRecord& finding);
    void nextStepRequested(size_t run, const mantissa::NextStep& step);

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    class RunCard;

    void fitHeight();

    QHBoxLayout* row_;
    std::vector<RunCard*> cards_;
};

}  // namespace mantissa
