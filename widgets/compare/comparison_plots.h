#pragma once

#include "engine/runs/comparison/comparison.h"
#include "widgets/train/step_plot.h"

namespace mantissa {

/// Plots the loss, the validation metric and the divergence of each group of runs. A line is the mean over the group's
/// seeds, and the band around it spans their minimum and maximum.
class ComparisonPlots : public QWidget {
    Q_OBJECT

public:
    ComparisonPlots();

    /// A null comparison empties the plots. `styles` has one entry for each group.
    void showComparison(const Comparison* comparison, const std::vector<SeriesStyle>& styles);

Q_SIGNALS:
    void failed(const QString& message);

private:
    void zoomToFit();
    void redraw();

    StepPlot* loss_ = new StepPlot(tr("Loss"), tr("Batch loss"), StepPlot::Kind::Curve);
    StepPlot* validation_ = new StepPlot(tr("Validation"), tr("Result"), StepPlot::Kind::Samples);
    StepPlot* divergence_ = new StepPlot(tr("Divergence"), tr("Relative distance"), StepPlot::Kind::Magnitude);
    std::array<StepPlot*, 3> plots_{loss_, validation_, divergence_};
    int64_t lastStep_ = 0;
};

}  // namespace mantissa
