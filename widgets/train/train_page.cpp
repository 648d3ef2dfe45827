#include "widgets/train/train_page.h"

#include <QEvent>
#include <QGridLayout>
#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/numerics/policy.h"
#include "engine/support/overloaded.h"
#include "engine/support/timing.h"
#include "widgets/common/controls.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

// Drawing takes a core from training, so the interval between refreshes is a multiple of the time that the last took.
constexpr double kMinRefreshMilliseconds = 150, kMaxRefreshMilliseconds = 1000, kIntervalPerDrawTime = 25;

QList<int> defaultRowHeights() {
    return {320, 290, 390};
}

}  // namespace

TrainPage::TrainPage() {
    QVBoxLayout* layout = makePageLayout(this);
    auto* top = new QGridLayout;
    top->setVerticalSpacing(2);
    top->addWidget(title_, 0, 0);
    top->addWidget(legend_, 1, 0);
    top->addWidget(export_, 0, 1, 2, 1);
    top->setColumnStretch(0, 1);
    layout->addLayout(top);
    title_->setMinimumWidth(1);
    legend_->setObjectName("trainLegend");
    legend_->setTextFormat(Qt::RichText);
    export_->setObjectName("exportShown");
    connect(export_, &QPushButton::clicked, this, &TrainPage::exportRequested);

    layout->addWidget(verdictBar_);
    layout->addWidget(changeBar_);
    addPlots(layout);
    layout->addWidget(detailsBar_);
    connect(changeBar_, &RunChangeBar::failed, this, &TrainPage::failed);
    connect(probes_, &ProbePanel::failed, this, &TrainPage::failed);
    linkPlots();
    connectEvents();
}

void TrainPage::addPlots(QVBoxLayout* layout) {
    constexpr std::array kNames{"loss", "divergence", "scale", "skips", "lostUpdates", "validation"};
    for (size_t i = 0; i < plots_.size(); ++i) plots_[i]->setObjectName(kNames[i]);
    const auto addRow = [this](const decltype(cards_)& cells) {
        auto* holder = new QWidget;
        auto* row = new QHBoxLayout(holder);
        row->setContentsMargins(0, 0, 0, 0);
        row->setSpacing(10);
        for (const auto& [card, stretch] : cells) {
            card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
            row->addWidget(card, stretch);
            cards_.emplace_back(card, stretch);
        }
        rows_->addWidget(holder);
    };
    addRow({{loss_, 3}, {divergence_, 3}, {validation_, 3}});
    addRow({{scale_, 2}, {skips_, 2}, {lostUpdates_, 2}, {events_, 3}});
    rows_->addWidget(probes_);
    rows_->setSizes(defaultRowHeights());
    layout->addWidget(rows_, 1);
    lostUpdates_->hide();
}

void TrainPage::enlarge(const QWidget* part) {
    const auto holdsPart = [part](const QWidget* holder) { return part != nullptr && holder->isAncestorOf(part); };
    if (!std::exchange(isEnlarged_, holdsPart(rows_)) && !isEnlarged_) return;
    for (const auto& [card, stretch] : cards_)
        qobject_cast<QBoxLayout*>(card->parentWidget()->layout())
            ->setStretchFactor(card, holdsPart(card) ? 2 * stretch : stretch);
    // The collapsed row can be dragged open again.
    rows_->setSizes(holdsPart(rows_->widget(0))   ? QList{680, 320, 0}
                    : holdsPart(rows_->widget(1)) ? QList{360, 640, 0}
                    : holdsPart(rows_->widget(2)) ? QList{340, 0, 660}
                                                  : defaultRowHeights());
}

void TrainPage::setStepRange(double first, double last) {
    for (StepPlot* each : plots_) each->setStepRange(first, last);
    probes_->heatMap().setStepRange(first, last);
    redrawTimer_.start(0);
}

void TrainPage::setCursorStep(std::optional<double> step) {
    for (StepPlot* each : plots_) each->setCursorStep(step);
    probes_->heatMap().setCursorStep(step);
    redrawTimer_.start(0);
}

void TrainPage::linkPlots() {
    const auto link = [this]<class Plot>(const Plot* source) {
        connect(source, &Plot::stepRangeChanged, this, [this](double first, double last) {
            following_ = false;
            setStepRange(first, last);
        });
        connect(source, &Plot::fitRequested, this, [this] {
            following_ = true;
            refresh();
        });
        connect(source, &Plot::cursorMoved, this, &TrainPage::setCursorStep);
    };
    link(&probes_->heatMap());
    for (const StepPlot* source : plots_) {
        link(source);
        connect(source, &StepPlot::stepClicked, this, &TrainPage::selectNearestSkip);
        connect(source, &StepPlot::redrawNeeded, this, [this] { redrawTimer_.start(0); });
        connect(source, &StepPlot::failed, this, &TrainPage::failed);
    }
    connect(&redrawTimer_, &QTimer::timeout, this, &TrainPage::redrawNext);
    refreshTimer_.setSingleShot(true);
    refreshTimer_.setInterval(qRound(kMinRefreshMilliseconds));
    connect(&refreshTimer_, &QTimer::timeout, this, &TrainPage::refresh);
}

// Redraws one plot per turn of the event loop, so that a click never waits for more than one.
void TrainPage::redrawNext() {
    if (!isVisible() || std::ranges::none_of(plots_, &StepPlot::needsRedraw)) {
        if (const auto start = std::exchange(refreshedAt_, std::nullopt)) {
            const double interval = kIntervalPerDrawTime * (nowInMilliseconds() - *start);
            refreshTimer_.setInterval(qRound(std::clamp(interval, kMinRefreshMilliseconds, kMaxRefreshMilliseconds)));
        }
        return redrawTimer_.stop();
    }
    while (!plots_[nextToRedraw_]->needsRedraw()) nextToRedraw_ = (nextToRedraw_ + 1) % plots_.size();
    plots_[nextToRedraw_]->redraw();
    nextToRedraw_ = (nextToRedraw_ + 1) % plots_.size();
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

void TrainPage::chooseStyles() {
    styles_.clear();
    twinSeries_.clear();
    for (const RunLog& run : runs_)
        addSeriesStyle(styles_, qs(run.info.label()), run.info.policy.global.displayFormat());
    for (size_t i = 0; i < runs_.size(); ++i) {
        const RunInfo& info = runs_[i].info;
        const bool sharesTwin = i > 0 && runs_[i - 1].info.experiment == info.experiment;
        if (info.hasTwin && !sharesTwin) styles_.push_back({.name = tr("float32 twin"), .isTwin = true});
        twinSeries_.push_back(styles_.size() - 1);
    }
}

void TrainPage::showRuns(std::vector<RunLog> runs) {
    runs_ = std::move(runs);
    following_ = true;
    hasLossScale_ = false;
    twinSteps_.clear();
    events_->clear();
    selectedEvent_.reset();
    autoSelectedPriority_ = EventPriority::Harmless;
    probes_->resetForNewRuns();
    setCursorStep({});
    lostUpdates_->hide();
    chooseStyles();
    for (StepPlot* each : plots_) each->setSeries(styles_);
    for (size_t i = runs_.size(); i < styles_.size(); ++i) divergence_->setSeriesName(i, tr("float32, nudged"));
    QStringList titles;
    for (size_t i = 0; i < runs_.size(); ++i) {
        titles << qs(runs_[i].info.title);
        for (StepPlot* each : {loss_, divergence_, scale_, skips_}) each->reserve(i, runs_[i].steps.size());
        if (runs_[i].info.hasTwin) loss_->reserve(twinSeries_[i], runs_[i].steps.size());
        int64_t skips = 0;
        for (const StepRecord& step : runs_[i].steps) plotStep(i, step, skips += step.skipped ? 1 : 0);
        for (const ValidationRecord& validation : runs_[i].validations) plotValidation(i, validation);
        for (size_t event = 0; event < runs_[i].events.size(); ++event)
            addEvent({i, event}, event + EventList::kMaxItems >= runs_[i].events.size());
    }
    titles.removeDuplicates();
    title_->setText(titles.join(", "));
    refresh();
}

void TrainPage::append(const std::vector<Record>& records) {
    for (const Record& record : records) {
        RunLog& run = runs_.at(record.variant);
        run.append(record);
        std::visit(Overloaded{
                       [&](const StepRecord& step) { plotStep(record.variant, step, run.totals.skippedSteps); },
                       [&](const ValidationRecord& validation) { plotValidation(record.variant, validation); },
                       [&](const EventRecord& event) {
                           if (event.isFix() && !record.isReplayed && event.change && event.change->policies)
                               changeBar_->setPolicies(record.variant, *event.change->policies);
                           if (event.changesRun()) updateSeriesName(record.variant);
                           addEvent({record.variant, run.events.size() - 1});
                       },
                       [&](const EndRecord&) { changeBar_->disableVariant(record.variant); },
                       [](const auto&) {},
                   },
                   record.body);
    }
    for (const Record& record : std::views::reverse(records)) {
        const auto* const step = std::get_if<StepRecord>(&record.body);
        if (step == nullptr) continue;
        changeBar_->setLearningRate(step->learningRate);
        break;
    }
    if (!refreshTimer_.isActive()) refreshTimer_.start();
}

void TrainPage::updateSeriesName(size_t run) {
    styles_[run].name = qs(runs_[run].info.label());
    for (StepPlot* each : plots_) each->setSeriesName(run, styles_[run].name);
}

void TrainPage::extend(size_t run, const RunLog& added) {
    append(added.records(run));
    runs_.at(run).totals = added.totals;
    runs_.at(run).overflowSnapshots = added.overflowSnapshots;
}

void TrainPage::plotTwin(StepPlot* plot, size_t run, int64_t step, std::optional<double> value) {
    int64_t& last = twinSteps_.try_emplace({plot, twinSeries_[run]}, -1).first->second;
    if (value && step > last) plot->add(twinSeries_[run], last = step, *value);
}

void TrainPage::plotStep(size_t run, const StepRecord& step, int64_t skipsSoFar) {
    loss_->add(run, step.step, step.loss, step.skipped);
    plotTwin(loss_, run, step.step, step.twinLoss);
    if (step.divergence) divergence_->add(run, step.step, *step.divergence);
    plotTwin(divergence_, run, step.step, step.drift);
    hasLossScale_ |= step.lossScale != 1;
    scale_->add(run, step.step, step.lossScale, step.skipped);
    skips_->add(run, step.step, static_cast<double>(skipsSoFar));
    if (!step.lostUpdates) return;
    lostUpdates_->add(run, step.step, *step.lostUpdates);
    if (lostUpdates_->isHidden()) lostUpdates_->show();
}

void TrainPage::plotValidation(size_t run, const ValidationRecord& validation) {
    const Metric& metric = headlineMetric(validation);
    validation_->setValueTitle(asSentence(metric.label()));
    validation_->add(run, validation.step, metric.value);
    plotTwin(validation_, run, validation.step, metric.twin);
}

void TrainPage::connectEvents() {
    connect(events_, &EventList::eventSelected, this, &TrainPage::selectEvent);
    connect(detailsBar_, &EventDetailsBar::dismissed, this, [this] {
        selectedEvent_.reset();
        refreshEventDetails();
    });
    connect(detailsBar_, &EventDetailsBar::fixRequested, this, [this] {
        // The event is copied, because a fix may replace the runs.
        if (selectedEvent_) Q_EMIT fixRequested(selectedEvent_->run, EventRecord(eventAt(*selectedEvent_)));
    });
    connect(detailsBar_, &EventDetailsBar::keepRequested, this, [this] {
        if (selectedEvent_) Q_EMIT keepRequested(runs_[selectedEvent_->run]);
    });
}

void TrainPage::addEvent(EventIndex index, bool addToList) {
    const EventRecord& event = eventAt(index);
    if (event.changesRun()) {
        for (StepPlot* each : plots_) each->addChange(event.step);
    }
    if (addToList) events_->add(index, event, runs_.size() > 1 ? styles_[index.run].name + " · " : "");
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
    setCursorStep(static_cast<double>(event.step));
    probes_->focusOnEvent(index.run, event, true);
    if (!event.layer.empty()) Q_EMIT probes_->layerChosen(event.layer);
    refreshEventDetails();
}

void TrainPage::refreshEventDetails() {
    if (!selectedEvent_) return detailsBar_->hide();
    const bool anyIsRunning =
        std::ranges::any_of(runs_, [](const RunLog& run) { return run.totals.status == RunStatus::Running; });
    detailsBar_->showDetails(runs_[selectedEvent_->run], eventAt(*selectedEvent_), anyIsRunning);
}

void TrainPage::refresh() {
    constexpr int64_t kMinStepsShown = 20;
    refreshedAt_ = nowInMilliseconds();
    int64_t last = 0;
    for (const RunLog& run : runs_) last = std::max(last, run.totals.steps);
    for (StepPlot* each : plots_) each->setLatestStep(last);
    last = std::max(last, kMinStepsShown);
    if (following_) setStepRange(-0.01 * static_cast<double>(last), 1.02 * static_cast<double>(last));
    probes_->refresh();
    refreshEventDetails();
    events_->updatePlaceholder();
    export_->setEnabled(std::ranges::any_of(runs_, [](const RunLog& run) { return !run.steps.empty(); }));
    showNotes();
    showLegend();
    verdictBar_->showRuns(runs_, styles_);
    redrawTimer_.start(0);
}

void TrainPage::showNotes() {
    if (runs_.empty()) {
        loss_->setNote(tr("The loss of each batch, beside that of a float32 twin."));
        divergence_->setNote(tr("How far the weights have drifted from the twin's."));
        scale_->setNote(tr("The factor that keeps small gradients inside float16's range."));
        skips_->setNote(tr("Steps that were dropped because a gradient overflowed."));
        validation_->setNote(tr("The result on held-out data, after each epoch."));
        return;
    }
    const auto all = [this](const auto& predicate) { return std::ranges::all_of(runs_, predicate); };
    // A change of policy may have turned scaling on.
    const bool unscaled =
        all([](const RunLog& run) { return run.info.scaling == LossScaleMode::Off; }) && !hasLossScale_;
    const bool isBfloat16 = all(
        [](const RunLog& run) { return run.info.policy.global.gradientFormat() == kBfloat16 && !run.wasChanged(); });
    const bool ended = all([](const RunLog& run) { return run.totals.status != RunStatus::Running; });
    loss_->setNote({});
    divergence_->setNote(all([](const RunLog& run) { return !run.info.hasTwin; }) ? tr("This run had no float32 twin.")
                                                                                  : "");
    scale_->setNote(!unscaled    ? ""
                    : isBfloat16 ? tr("bfloat16 has float32's range, so it needs no loss scaling.")
                                 : tr("Loss scaling is off, so the scale stays at 1."));
    skips_->setNote(
        all([](const RunLog& run) { return run.totals.skippedSteps == 0; }) ? tr("No step has been skipped.") : "");
    lostUpdates_->setNote(all([](const RunLog& run) { return run.info.policy.update == UpdateMode::Nearest; })
                              ? ""
                              : tr("Stochastic rounding and Kahan summation make up for theirs."));
    validation_->setNote(!all([](const RunLog& run) { return run.validations.empty(); }) ? ""
                         : ended ? tr("Nothing was validated. That takes validation data and a whole epoch.")
                                 : tr("Validation data, if there is any, is measured after each epoch."));
}

void TrainPage::showLegend() {
    if (runs_.empty()) return;
    QStringList entries;
    for (size_t i = 0; i < runs_.size(); ++i) {
        const RunLog& run = runs_[i];
        QString detail = tr("run %1, %2, %3")
                             .arg(run.info.id)
                             .arg(qs(run.info.describePolicy()), qs(kFrameworks.of(run.info.policy.framework)));
        if (run.wasChanged()) detail += " ▼";
        if (run.totals.status != RunStatus::Running) detail += ", " + qs(kRunStatuses.of(run.totals.status));
        entries << QString("%1 <span style='color:%2'>%3</span>")
                       .arg(styles_[i].label(qs(run.info.plainName())), theme().faint.name(), detail.toHtmlEscaped());
    }
    if (styles_.back().isTwin) entries << styles_.back().label(styles_.back().name);
    legend_->setText(entries.join(" &nbsp; &nbsp; "));
}

}  // namespace mantissa
