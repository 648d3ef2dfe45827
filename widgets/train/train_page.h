#pragma once

#include <QSplitter>

#include "widgets/editor_state.h"
#include "widgets/probes/probe_panel.h"
#include "widgets/train/event_details_bar.h"
#include "widgets/train/event_list.h"
#include "widgets/train/run_change_bar.h"
#include "widgets/train/run_plots.h"
#include "widgets/train/verdict_cards.h"

namespace mantissa {

/// The Train page: the verdicts on live or stored runs, and below them the plots, probes and findings.
class TrainPage : public QWidget {
    Q_OBJECT

public:
    /// Takes the variants' colours from `editor`.
    explicit TrainPage(const EditorState& editor);

    /// Replaces the page's runs with these, and plots what they have recorded so far.
    void showRuns(std::vector<RunLog> runs);
    /// Shows these after the page's present runs.
    void addRuns(std::vector<RunLog> runs);
    /// A record's variant counts from the run `firstRun`.
    void append(const std::vector<Record>& records, size_t firstRun = 0);
    /// Appends the new records of a run that another process is training, and updates its status.
    void extend(size_t run, const RunLog& added);
    /// Empties the page, and says why.
    void showNothing(const QString& title, const QString& reason);
    /// Gives most of the page to the card that contains `part`. If no card does, restores the default sizes.
    void emphasize(const QWidget* part);

    const std::vector<RunLog>& runs() const { return runs_; }
    /// These have one for each run.
    const std::vector<SeriesStyle>& styles() const { return styles_; }
    const std::vector<Verdict>& verdicts() const { return verdicts_; }
    RunChangeBar& changeBar() { return *changeBar_; }
    ProbePanel& probes() { return *probes_; }

Q_SIGNALS:
    void exportRequested();
    void nextStepRequested(size_t run, const mantissa::NextStep& step);
    /// The user wants to see the layer of this run in the model's graph.
    void layerRequested(size_t run, const std::string& layer);
    /// The verdicts are up to date with the runs.
    void judged();
    void failed(const QString& message);

protected:
    bool event(QEvent* event) override;

private:
    QLayout* makeTitleRow();
    /// Holds the plots, the probes and the findings. On a small screen they scroll, and the verdicts stay in view.
    QWidget* makeEvidence();
    void connectPlots();
    void connectEvents();

    const EventRecord& eventAt(EventIndex index) const { return runs_[index.run].events[index.event]; }
    void addEvent(EventIndex index);
    void selectNearestSkip(double step, double tolerance);
    /// Explains the event in the details bar, and moves the cursor and the probe panel to it.
    void selectEvent(EventIndex index);
    void refreshFindings();
    void refresh();

    const EditorState& editor_;
    std::vector<RunLog> runs_;
    std::vector<SeriesStyle> styles_;
    std::vector<Verdict> verdicts_;
    std::optional<EventIndex> selectedEvent_;
    /// The priority of the event that was last selected automatically. Only a fix or a higher priority replaces it.
    EventPriority autoSelectedPriority_ = EventPriority::Harmless;
    /// Whether the probe panel has been turned to the worst layer of a run that ended unsafe.
    bool hasShownWorstLayer_ = false;
    bool isEmphasized_ = false;

    QLabel* title_ = makeLabel({}, "title");
    QLabel* legend_ = makeParagraph({}, "faint");
    QPushButton* export_ = new QPushButton(tr("Export…"));
    VerdictCards* cards_ = new VerdictCards;
    RunChangeBar* changeBar_ = new RunChangeBar;
    QSplitter* rows_ = new QSplitter(Qt::Vertical);
    RunPlots* plots_ = new RunPlots(runs_);
    ProbePanel* probes_ = new ProbePanel(runs_, verdicts_);
    Card* findings_ = new Card;
    EventList* events_ = new EventList(runs_);
    EventDetailsBar* detailsBar_ = new EventDetailsBar;

    QTimer refreshTimer_;
    /// When refresh() was last called, in milliseconds. It is cleared once every plot has been redrawn.
    std::optional<double> refreshedAt_;
};

}  // namespace mantissa
