#pragma once

#include "engine/runs/comparison/comparison.h"
#include "widgets/train/step_plot.h"

namespace mantissa {

/// The loss, the validation and the divergence of each group: its mean over seeds, in a band of their range.
class SeedCurves : public QWidget {
    Q_OBJECT

public:
    SeedCurves();

    /// Null empties them. There is a style for each group.
    void showComparison(const Comparison* comparison, const std::vector<SeriesStyle>& styles);

Q_SIGNALS:
    void failed(const QString& message);

private:
    void fit();
    void redraw();

    StepPlot* loss_ = new StepPlot(tr("Loss"), tr("Batch loss"), StepPlot::Kind::Curve);
    StepPlot* validation_ = new StepPlot(tr("Validation"), tr("Result"), StepPlot::Kind::Samples);
    StepPlot* divergence_ = new StepPlot(tr("Divergence"), tr("Relative distance"), StepPlot::Kind::Magnitude);
    std::array<StepPlot*, 3> plots_{loss_, validation_, divergence_};
    int64_t lastStep_ = 0;
};

}  // namespace mantissa
