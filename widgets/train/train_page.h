#pragma once

#include <QPushButton>
#include <QSplitter>
#include <QTimer>

#include "engine/runs/run_log.h"
#include "widgets/probes/probe_panel.h"
#include "widgets/train/event_details_bar.h"
#include "widgets/train/event_list.h"
#include "widgets/train/run_change_bar.h"
#include "widgets/train/step_plot.h"
#include "widgets/train/verdict_bar.h"

namespace mantissa {

/// The Train page: the plots, events and probes of live or stored runs.
class TrainPage : public QWidget {
    Q_OBJECT

public:
    TrainPage();

    /// Replaces the page's runs with these, and plots what they have recorded so far.
    void showRuns(std::vector<RunLog> runs);
    void append(const std::vector<Record>& records);
    /// Appends the new records of a run that another process is training, and updates its status.
    void extend(size_t run, const RunLog& added);
    /// Empties the page, and says why.
    void showNothing(const QString& title, const QString& reason);

    /// Gives most of the page to the card that contains `part`. If no card does, restores the default sizes.
    void enlarge(const QWidget* part);

    const std::vector<RunLog>& runs() const { return runs_; }
    RunChangeBar& changeBar() { return *changeBar_; }
    ProbePanel& probes() { return *probes_; }

Q_SIGNALS:
    void exportRequested();
    void fixRequested(size_t run, const mantissa::EventRecord& event);
    void keepRequested(const mantissa::RunLog& run);
    void failed(const QString& message);

protected:
    bool event(QEvent* event) override;

private:
    void addPlots(QVBoxLayout* layout);
    /// Makes the plots and the heat map share one range of steps and one cursor.
    void linkPlots();
    void setStepRange(double first, double last);
    void setCursorStep(std::optional<double> step);
    void chooseStyles();
    /// A run's label mentions any change of its policy, so call this after one.
    void updateSeriesName(size_t run);
    void plotStep(size_t run, const StepRecord& step, int64_t skipsSoFar);
    void plotValidation(size_t run, const ValidationRecord& validation);
    void plotTwin(StepPlot* plot, size_t run, int64_t step, std::optional<double> value);

    void connectEvents();
    const EventRecord& eventAt(EventIndex index) const { return runs_[index.run].events[index.event]; }
    /// An event that is left out of the list is still marked on the plots, and may still be selected.
    void addEvent(EventIndex index, bool addToList = true);
    void selectNearestSkip(double step, double tolerance);
    /// Explains the event in the details bar, and moves the cursor and the probe panel to it.
    void selectEvent(EventIndex index);
    void refreshEventDetails();

    void refresh();
    void showNotes();
    void showLegend();
    void redrawNext();

    std::vector<RunLog> runs_;
    std::vector<SeriesStyle> styles_;
    /// For each run, the index of its twin's series. The runs of one experiment share a twin.
    std::vector<size_t> twinSeries_;
    /// The last step plotted for each plot and twin series, so that a shared twin is plotted only once.
    std::map<std::pair<const StepPlot*, size_t>, int64_t> twinSteps_;
    /// Whether the range of steps grows with the runs. Panning or zooming turns this off.
    bool following_ = true;
    bool hasLossScale_ = false;  // Whether any step had a loss scale.
    size_t nextToRedraw_ = 0;
    std::optional<EventIndex> selectedEvent_;
    /// The priority of the event that was last selected automatically. Only a fix or a higher priority replaces it.
    EventPriority autoSelectedPriority_ = EventPriority::Harmless;

    QSplitter* rows_ = new QSplitter(Qt::Vertical);
    /// Each card, with its default stretch factor in its row.
    std::vector<std::pair<QWidget*, int>> cards_;
    bool isEnlarged_ = false;

    QLabel* title_ = makeLabel({}, "title");
    QLabel* legend_ = makeParagraph({}, "");
    QPushButton* export_ = new QPushButton(tr("Export…"));
    StepPlot* loss_ = new StepPlot(tr("Loss"), tr("Batch loss"), StepPlot::Kind::Curve);
    StepPlot* divergence_ = new StepPlot(tr("Divergence from float32"), tr("Distance"), StepPlot::Kind::Magnitude);
    StepPlot* scale_ = new StepPlot(tr("Loss scale (× skipped)"), tr("Scale"), StepPlot::Kind::Scale);
    StepPlot* skips_ = new StepPlot(tr("Overflow skips"), tr("Skips"), StepPlot::Kind::Count);
    StepPlot* validation_ = new StepPlot(tr("Validation"), tr("Result"), StepPlot::Kind::Samples);
    StepPlot* lostUpdates_ = new StepPlot(tr("Lost updates"), tr("Share lost"), StepPlot::Kind::Magnitude);
    std::array<StepPlot*, 6> plots_{loss_, divergence_, scale_, skips_, lostUpdates_, validation_};
    VerdictBar* verdictBar_ = new VerdictBar;
    RunChangeBar* changeBar_ = new RunChangeBar;
    ProbePanel* probes_ = new ProbePanel(runs_);
    EventDetailsBar* detailsBar_ = new EventDetailsBar;
    EventList* events_ = new EventList;
    QTimer refreshTimer_;
    QTimer redrawTimer_;
    /// When refresh() was last called, in milliseconds. It is cleared once every plot has been redrawn.
    std::optional<double> refreshedAt_;
};

}  // namespace mantissa
