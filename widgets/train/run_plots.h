#pragma once

#include <QMenu>
#include <QTimer>

#include "engine/runs/run_log.h"
#include "widgets/train/step_plot.h"

namespace mantissa {

/// The Train page's row of plots, which share their steps and their cursor. A plot with nothing to say gives up its
/// room, and a line below the row says why.
class RunPlots : public QWidget {
    Q_OBJECT

public:
    /// Keeps a reference to `runs`.
    explicit RunPlots(const std::vector<RunLog>& runs);

    /// Plots what the runs have recorded so far. `styles` has one for each run.
    void showRuns(std::vector<SeriesStyle> styles);
    void add(size_t run, const StepRecord& step, int64_t skipsSoFar);
    void add(size_t run, const ValidationRecord& validation);
    /// Marks where a run was changed, which also changes its label.
    void addChange(size_t run, int64_t step);
    void showHeadroomOf(const std::string& layer);
    /// Shows what has been added.
    void refresh();

    /// These are the user's commands. After a zoom or a pan, the steps no longer follow the runs.
    void zoomTo(double first, double last);
    void fitAndFollow();
    void setCursorStep(std::optional<double> step);

    /// Keeps the plot that contains `part` in view, and gives it most of the row. Any other widget undoes that.
    void emphasize(const QWidget* part);
    /// Fills the menu with an item for each plot, which shows or hides it.
    void addChoicesTo(QMenu& menu);

Q_SIGNALS:
    void stepRangeChanged(double first, double last);
    void cursorMoved(std::optional<double> step);
    void stepClicked(double step, double tolerance);
    /// Every plot is up to date.
    void redrawn();
    void failed(const QString& message);

private:
    void plotTwin(StepPlot* plot, size_t run, int64_t step, std::optional<double> value);
    void plotHeadroom();
    void setStepRange(double first, double last);
    /// Returns whether the plot deserves room. If it has nothing to say, its note tells why.
    bool updateNote(StepPlot* plot);
    QString whyScaleIsFlat() const;
    void chooseVisiblePlots();
    void redrawNext();

    const std::vector<RunLog>& runs_;
    std::vector<SeriesStyle> styles_;
    /// For each run, the index of its twin's series. The runs of one experiment share a twin.
    std::vector<size_t> twinSeries_;
    /// The last step plotted for each plot and twin series, so that a shared twin is plotted only once.
    std::map<std::pair<const StepPlot*, size_t>, int64_t> twinSteps_;
    bool following_ = true;
    size_t nextToRedraw_ = 0;

    std::string headroomLayer_;
    std::optional<size_t> headroomProbes_;  // How many probes the runs had when it was plotted.
    std::optional<double> forecastStep_;    // When that layer is expected to overflow.

    std::map<const StepPlot*, bool> userChoices_;
    const StepPlot* emphasized_ = nullptr;

    QHBoxLayout* row_ = new QHBoxLayout;
    QLabel* omissions_ = makeParagraph({}, "help");
    StepPlot* loss_ = new StepPlot(tr("Loss"), tr("Batch loss"), StepPlot::Kind::Curve);
    StepPlot* gap_ = new StepPlot(tr("Gap to the twin"), tr("Extra loss"), StepPlot::Kind::Curve);
    StepPlot* divergence_ = new StepPlot(tr("Divergence"), tr("Distance"), StepPlot::Kind::Magnitude);
    StepPlot* validation_ = new StepPlot(tr("Validation"), tr("Result"), StepPlot::Kind::Samples);
    StepPlot* scale_ = new StepPlot(tr("Loss scale"), tr("Scale"), StepPlot::Kind::Scale);
    StepPlot* skips_ = new StepPlot(tr("Overflow skips"), tr("Skips"), StepPlot::Kind::Count);
    StepPlot* lostUpdates_ = new StepPlot(tr("Lost updates"), tr("Share lost"), StepPlot::Kind::Magnitude);
    StepPlot* headroom_ = new StepPlot(tr("Headroom"), tr("Bits"), StepPlot::Kind::Samples);
    std::array<StepPlot*, 8> plots_{loss_, gap_, divergence_, validation_, scale_, skips_, lostUpdates_, headroom_};
    QTimer redrawTimer_;
};

}  // namespace mantissa
