#include "widgets/train/train_page.h"

#include <QEvent>
#include <ranges>

#include "engine/runs/run_verdict.h"
#include "engine/support/overloaded.h"
#include "engine/support/timing.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

// Drawing takes a core from training, so the interval between refreshes is a multiple of the time that the last took.
constexpr double kMinRefreshMilliseconds = 150, kMaxRefreshMilliseconds = 1000, kIntervalPerDrawTime = 25;

/// The heights of the plots and of the probes, in proportion.
QList<int> defaultRowHeights() {
    return {520, 480};
}

}  // namespace

TrainPage::TrainPage(const EditorState& editor) : editor_(editor) {
    QVBoxLayout* layout = makePageLayout(this);
    layout->setSpacing(8);
    layout->addLayout(makeTitleRow());
    layout->addWidget(cards_);
    layout->addWidget(changeBar_);
    layout->addWidget(makeEvidence(), 1);

    connect(changeBar_, &RunChangeBar::failed, this, &TrainPage::failed);
    connect(probes_, &ProbePanel::failed, this, &TrainPage::failed);
    connect(cards_, &VerdictCards::nextStepRequested, this, &TrainPage::nextStepRequested);
    connect(cards_, &VerdictCards::layerRequested, this, [this](size_t run, const EventRecord& finding) {
        probes_->focusOnEvent(run, finding, true);
        Q_EMIT layerRequested(run, finding.layer);
    });
    connectPlots();
    connectEvents();
    refreshTimer_.setSingleShot(true);
    refreshTimer_.setInterval(qRound(kMinRefreshMilliseconds));
    connect(&refreshTimer_, &QTimer::timeout, this, &TrainPage::refresh);
}

QWidget* TrainPage::makeEvidence() {
    for (QWidget* row : std::initializer_list<QWidget*>{plots_, probes_}) {
        row->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        rows_->addWidget(row);
    }
    rows_->setSizes(defaultRowHeights());
    auto* listAndDetails = new QHBoxLayout;
    listAndDetails->setSpacing(14);
    listAndDetails->addWidget(events_, 2);
    listAndDetails->addWidget(detailsBar_, 3);
    findings_->body()->setContentsMargins(10, 2, 8, 6);
    findings_->body()->addLayout(listAndDetails);
    findings_->outlineWhileFocused(events_);
    findings_->hide();

    auto* evidence = new QWidget;
    auto* column = new QVBoxLayout(evidence);
    column->setContentsMargins(0, 0, 0, 0);
    column->setSpacing(8);
    column->addWidget(rows_, 1);
    column->addWidget(findings_);
    auto* scroller = new QScrollArea;
    scroller->setWidget(evidence);
    scroller->setWidgetResizable(true);
    scroller->setFocusPolicy(Qt::NoFocus);
    scroller->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    evidence->setAutoFillBackground(false);
    followFontSize(this, [this] {
        plots_->setMinimumHeight(11 * fontMetrics().height());
        probes_->setMinimumHeight(9 * fontMetrics().height());
    });
    rows_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Expanding);
    return scroller;
}

QLayout* TrainPage::makeTitleRow() {
    title_->setMinimumWidth(1);
    legend_->setObjectName("trainLegend");
    legend_->setTextFormat(Qt::RichText);
    export_->setObjectName("exportShown");
    connect(export_, &QPushButton::clicked, this, &TrainPage::exportRequested);
    auto* choosePlots = new QPushButton(tr("Plots") + "   ");  // Room for the arrow.
    choosePlots->setObjectName("choosePlots");
    choosePlots->setMenu(new QMenu(choosePlots));
    plots_->addChoicesTo(*choosePlots->menu());
    auto* row = new QHBoxLayout;
    row->setSpacing(10);
    row->addWidget(title_);
    row->addWidget(legend_, 1);
    row->addWidget(choosePlots);
    row->addWidget(export_);
    return row;
}

// The plots and the heat map share one range of steps and one cursor.
void TrainPage::connectPlots() {
    LayerTree* const layers = &probes_->layers();
    connect(layers, &LayerTree::stepRangeChanged, plots_, &RunPlots::zoomTo);
    connect(layers, &LayerTree::fitRequested, plots_, &RunPlots::fitAndFollow);
    connect(layers, &LayerTree::cursorMoved, plots_, &RunPlots::setCursorStep);
    connect(plots_, &RunPlots::stepRangeChanged, layers, &LayerTree::setStepRange);
    connect(plots_, &RunPlots::cursorMoved, layers, &LayerTree::setCursorStep);
    connect(probes_, &ProbePanel::layerShown, plots_, &RunPlots::showHeadroomOf);
    connect(plots_, &RunPlots::stepClicked, this, &TrainPage::selectNearestSkip);
    connect(plots_, &RunPlots::failed, this, &TrainPage::failed);
    connect(plots_, &RunPlots::redrawn, this, [this] {
        if (const auto start = std::exchange(refreshedAt_, std::nullopt)) {
            const double interval = kIntervalPerDrawTime * (nowInMilliseconds() - *start);
            refreshTimer_.setInterval(qRound(std::clamp(interval, kMinRefreshMilliseconds, kMaxRefreshMilliseconds)));
        }
    });
}

void TrainPage::connectEvents() {
    connect(events_, &EventList::eventSelected, this, &TrainPage::selectEvent);
    connect(detailsBar_, &EventDetailsBar::dismissed, this, [this] {
        selectedEvent_.reset();
        refreshFindings();
    });
    const auto request = [this](NextStep::Kind kind) {
        if (selectedEvent_) Q_EMIT nextStepRequested(selectedEvent_->run, {kind, {}, {}, eventAt(*selectedEvent_)});
    };
    connect(detailsBar_, &EventDetailsBar::fixRequested, this, [request] { request(NextStep::Kind::Fix); });
    connect(detailsBar_, &EventDetailsBar::keepRequested, this, [request] { request(NextStep::Kind::KeepFix); });
}

void TrainPage::emphasize(const QWidget* part) {
    plots_->emphasize(part);
    const auto holdsPart = [part](const QWidget* holder) { return part != nullptr && holder->isAncestorOf(part); };
    if (!std::exchange(isEmphasized_, holdsPart(rows_)) && !isEmphasized_) return;
    // The collapsed row can be dragged open again.
    rows_->setSizes(holdsPart(plots_) ? QList{1000, 0} : holdsPart(probes_) ? QList{360, 640} : defaultRowHeights());
}

bool TrainPage::event(QEvent* event) {
    if (event->type() == QEvent::Show || event->type() == QEvent::PaletteChange ||
        event->type() == QEvent::StyleChange) {
        QTimer::singleShot(0, this, &TrainPage::refresh);
    }
    return QWidget::event(event);
}

void TrainPage::showNothing(const QString& title, const QString& reason) {
    showRuns({});
    title_->setText(title);
    legend_->setText(reason.toHtmlEscaped());
}

void TrainPage::addRuns(std::vector<RunLog> runs) {
    std::vector<RunLog> all = std::exchange(runs_, {});
    std::ranges::move(runs, std::back_inserter(all));
    showRuns(std::move(all));
}

void TrainPage::showRuns(std::vector<RunLog> runs) {
    runs_ = std::move(runs);
    verdicts_.clear();
    events_->forgetEvents();
    selectedEvent_.reset();
    autoSelectedPriority_ = EventPriority::Harmless;
    hasShownWorstLayer_ = false;

    std::vector<std::string> variants;
    QStringList titles;
    for (const RunLog& run : runs_) {
        variants.push_back(run.info.variant);
        titles << qs(run.info.title);
    }
    titles.removeDuplicates();
    title_->setText(titles.join(", "));
    styles_ = editor_.palette().stylesFor(variants);
    for (size_t i = 0; i < runs_.size(); ++i) styles_[i].name = qs(runs_[i].info.label());
    plots_->showRuns(styles_);
    probes_->resetForNewRuns();
    for (size_t run = 0; run < runs_.size(); ++run) {
        for (size_t event = 0; event < runs_[run].events.size(); ++event) addEvent({run, event});
    }
    refresh();
}

void TrainPage::append(const std::vector<Record>& records, size_t firstRun) {
    bool hasAnyEnded = false;
    for (const Record& record : records) {
        const size_t index = firstRun + record.variant;
        RunLog& run = runs_.at(index);
        run.append(record);
        std::visit(Overloaded{
                       [&](const StepRecord& step) { plots_->add(index, step, run.totals.skippedSteps); },
                       [&](const ValidationRecord& validation) { plots_->add(index, validation); },
                       [&](const EventRecord& event) {
                           if (event.isFix() && !record.isReplayed && event.change && event.change->policies)
                               changeBar_->setPolicies(index, *event.change->policies);
                           addEvent({index, run.events.size() - 1});
                       },
                       [&](const EndRecord&) {
                           changeBar_->disableVariant(index);
                           hasAnyEnded = true;
                       },
                       [](const auto&) {},
                   },
                   record.body);
    }
    for (const Record& record : std::views::reverse(records)) {
        const auto* const step = std::get_if<StepRecord>(&record.body);
        if (step == nullptr || firstRun > 0) continue;
        changeBar_->setLearningRate(step->learningRate);
        break;
    }
    if (hasAnyEnded) return refresh();
    if (!refreshTimer_.isActive()) refreshTimer_.start();
}

void TrainPage::extend(size_t run, const RunLog& added) {
    append(added.records(run));
    runs_.at(run).totals = added.totals;
    runs_.at(run).overflowSnapshots = added.overflowSnapshots;
}

void TrainPage::addEvent(EventIndex index) {
    const EventRecord& event = eventAt(index);
    if (event.changesRun()) {
        styles_[index.run].name = qs(runs_[index.run].info.label());
        plots_->addChange(index.run, event.step);
    }
    events_->add(index);
    const EventPriority priority = eventPriority(event);
    if (!event.isFix() && priority <= autoSelectedPriority_) return;
    selectedEvent_ = index;
    autoSelectedPriority_ = priority;
    if (!event.layer.empty()) probes_->focusOnEvent(index.run, event, false);
}

void TrainPage::selectNearestSkip(double step, double tolerance) {
    std::optional<EventIndex> nearest;
    double nearestDistance = std::max(tolerance, 0.5);
    for (size_t run = 0; run < runs_.size(); ++run) {
        for (size_t i = 0; i < runs_[run].events.size(); ++i) {
            const double distance = std::abs(static_cast<double>(runs_[run].events[i].step) - step);
            if (runs_[run].events[i].isSkip() && distance < nearestDistance) {
                nearest = EventIndex{run, i};
                nearestDistance = distance;
            }
        }
    }
    if (nearest) selectEvent(*nearest);
}

void TrainPage::selectEvent(EventIndex index) {
    selectedEvent_ = index;
    const EventRecord& event = eventAt(index);
    plots_->setCursorStep(static_cast<double>(event.step));
    probes_->focusOnEvent(index.run, event, true);
    if (!event.layer.empty()) Q_EMIT probes_->layerChosen(event.layer);
    refreshFindings();
}

void TrainPage::refreshFindings() {
    findings_->setVisible(std::ranges::any_of(runs_, [](const RunLog& run) { return !run.events.empty(); }));
    events_->refresh(styles_);
    if (!selectedEvent_) return detailsBar_->hide();
    detailsBar_->showDetails(runs_[selectedEvent_->run], eventAt(*selectedEvent_), runs_.size() > 1);
}

void TrainPage::refresh() {
    refreshedAt_ = nowInMilliseconds();
    verdicts_.resize(runs_.size());
    std::ranges::transform(runs_, verdicts_.begin(), [](const RunLog& run) { return verdictOn(run); });
    for (size_t i = 0; i < runs_.size() && !hasShownWorstLayer_; ++i) {
        const EventRecord* const worst = verdicts_[i].worstLayerFinding();
        hasShownWorstLayer_ = worst != nullptr && verdicts_[i].safety == Safety::Unsafe;
        if (hasShownWorstLayer_) probes_->focusOnEvent(i, *worst, false);
    }
    cards_->showRuns(runs_, verdicts_, styles_);
    plots_->refresh();
    probes_->refresh();
    refreshFindings();
    export_->setEnabled(std::ranges::any_of(runs_, [](const RunLog& run) { return !run.steps.empty(); }));
    if (!runs_.empty()) {
        const bool hasTwin = std::ranges::any_of(runs_, [](const RunLog& run) { return run.info.hasTwin; });
        legend_->setText(hasTwin ? SeriesStyle::twin().label(tr("float32 twin, which each run is judged by")) : "");
    }
    Q_EMIT judged();
}

}  // namespace mantissa
