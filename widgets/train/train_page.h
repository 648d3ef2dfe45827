#pragma once

#include <QPushButton>
#include <QSplitter>
#include <QTimer>

#include "engine/runs/run_log.h"
#include "widgets/probes/probe_panel.h"
#include "widgets/train/cause_bar.h"
#include "widgets/train/change_bar.h"
#include "widgets/train/event_list.h"
#include "widgets/train/step_plot.h"

namespace mantissa {

/// Runs as plots, whether they are going on or come from the store.
class TrainPage : public QWidget {
    Q_OBJECT

public:
    TrainPage();

    /// Starts afresh with these runs, and whatever they have recorded so far.
    void showRuns(std::vector<RunLog> runs);
    void append(const std::vector<Record>& records);
    /// What a run that another process trains has added, and how it stands now.
    void extend(size_t run, const RunLog& added);
    /// Empties the page, and says why.
    void showNothing(const QString& title, const QString& reason);

    /// Gives most of the page to the card that holds this part. Any other part brings back the usual shares.
    void enlarge(const QWidget* part);

    const std::vector<RunLog>& runs() const { return runs_; }
    ChangeBar& changeBar() { return *changeBar_; }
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
    void setSteps(double first, double last);
    void setCursorStep(std::optional<double> step);
    void chooseStyles();
    /// A run's label mentions any change of its policy, so call this after one.
    void rename(size_t run);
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
    /// For each run, the series of its twin. Runs of one experiment share one.
    std::vector<size_t> twinSeries_;
    std::map<std::pair<const StepPlot*, size_t>, int64_t> twinSteps_;  // The last that each plot has of each twin.
    bool following_ = true;
    bool scaled_ = false;  // Whether any step had a loss scale.
    size_t nextToRedraw_ = 0;
    std::optional<EventIndex> selectedEvent_;
    /// The priority of the event that was last selected automatically. Only a fix or a higher priority replaces it.
    EventPriority autoSelectedPriority_ = EventPriority::Harmless;

    QSplitter* rows_ = new QSplitter(Qt::Vertical);
    std::vector<std::pair<QWidget*, int>> cards_;  // With their usual shares of a row's width.
    bool isEnlarged_ = false;

    QLabel* title_ = makeLabel({}, "title");
    QLabel* legend_ = makeParagraph({}, "");
    QPushButton* export_ = new QPushButton(tr("Export…"));
    StepPlot* loss_ = new StepPlot(tr("Loss"), tr("Batch loss"), StepPlot::Kind::Curve);
    StepPlot* divergence_ = new StepPlot(tr("Divergence from float32"), tr("Distance"), StepPlot::Kind::Magnitude);
    StepPlot* scale_ = new StepPlot(tr("Loss scale (× skipped)"), tr("Scale"), StepPlot::Kind::Scale);
    StepPlot* skips_ = new StepPlot(tr("Overflow skips"), tr("Skips"), StepPlot::Kind::Count);
    StepPlot* validation_ = new StepPlot(tr("Validation"), tr("Result"), StepPlot::Kind::Samples);
    StepPlot* lost_ = new StepPlot(tr("Lost updates"), tr("Share lost"), StepPlot::Kind::Magnitude);
    std::array<StepPlot*, 6> plots_{loss_, divergence_, scale_, skips_, lost_, validation_};
    ChangeBar* changeBar_ = new ChangeBar;
    ProbePanel* probes_ = new ProbePanel(runs_);
    CauseBar* causeBar_ = new CauseBar;
    EventList* events_ = new EventList;
    QTimer refreshTimer_;
    QTimer redrawTimer_;
    std::optional<double> refreshedAt_;  // Until all that it changed has been drawn.
};

}  // namespace mantissa
