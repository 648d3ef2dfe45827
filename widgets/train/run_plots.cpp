#include "widgets/train/run_plots.h"

#include "engine/diagnostics/range_forecast.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/result_text.h"

namespace mantissa {
namespace {

/// Returns the step of the run's latest forecast that the layer will overflow.
std::optional<double> forecastOverflowOf(const RunLog& run, const std::string& layer) {
    for (auto event = run.events.rbegin(); event != run.events.rend(); ++event) {
        if (event->changesRun()) break;
        const std::optional<Finding>& finding = event->finding;
        if (finding && finding->kind == FindingKind::OverflowAhead && event->layer == layer) return finding->value;
    }
    return std::nullopt;
}

}  // namespace

RunPlots::RunPlots(const std::vector<RunLog>& runs) : runs_(runs) {
    const std::array<std::pair<const char*, QString>, 8> namesAndHelp{{
        {"loss", tr("Each batch's unscaled loss. A healthy run lies on the twin, which is the broad, pale line.")},
        {"gap", tr("A run's loss less the twin's, on the same batch. A healthy run wanders about zero.")},
        {"divergence",
         tr("How far a run's weights are from the twin's. The pale band is the yardstick: how far float32 drifts from "
            "itself when it is nudged. A run near that band differs only by chance.")},
        {"validation", tr("The result on held-out data. A healthy run is level with the twin.")},
        {"scale", tr("The factor that keeps small gradients inside float16's range. A cross is a skipped step. A few "
                     "are healthy, and a scale that only falls is not.")},
        {"skips", tr("The steps dropped so far because a gradient was not finite. A few in a thousand are healthy.")},
        {"lostUpdates", tr("The share of updates too small to change their weight. With master weights it is zero.")},
        {"headroom", tr("How many times the chosen layer's largest value can double before it overflows. A dotted line "
                        "is a forecast. Less than one bit is too little.")},
    }};
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(0, 0, 0, 0);
    layout->setSpacing(3);
    layout->addLayout(row_, 1);
    layout->addWidget(omissions_);
    omissions_->setObjectName("omittedPlots");
    row_->setSpacing(10);
    for (size_t i = 0; StepPlot * plot : plots_) {
        plot->setObjectName(namesAndHelp.at(i).first);
        plot->setHelp(namesAndHelp.at(i++).second);
        plot->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        row_->addWidget(plot, 1);
        connect(plot, &StepPlot::stepRangeChanged, this, &RunPlots::zoomTo);
        connect(plot, &StepPlot::fitRequested, this, &RunPlots::fitAndFollow);
        connect(plot, &StepPlot::cursorMoved, this, &RunPlots::setCursorStep);
        connect(plot, &StepPlot::stepClicked, this, &RunPlots::stepClicked);
        connect(plot, &StepPlot::redrawNeeded, this, [this] { redrawTimer_.start(0); });
        connect(plot, &StepPlot::failed, this, &RunPlots::failed);
    }
    for (StepPlot* plot : {loss_, gap_}) plot->setSmoothed(true);
    loss_->addCommand(tr("Show or Hide the Gap to the Twin"), Qt::Key_G, [this] {
        userChoices_[gap_] = gap_->isHidden();
        refresh();
    });
    connect(&redrawTimer_, &QTimer::timeout, this, &RunPlots::redrawNext);
}

void RunPlots::addChoicesTo(QMenu& menu) {
    for (StepPlot* plot : plots_) {
        QAction* const choice = menu.addAction(plot->title(), this, [this, plot](bool isShown) {
            userChoices_[plot] = isShown;
            refresh();
        });
        choice->setCheckable(true);
        connect(&menu, &QMenu::aboutToShow, choice, [choice, plot] { choice->setChecked(!plot->isHidden()); });
    }
    menu.addSeparator();
    menu.addAction(tr("Those with Something to Say"), this, [this] {
        userChoices_.clear();
        refresh();
    });
}

void RunPlots::showRuns(std::vector<SeriesStyle> styles) {
    styles_ = std::move(styles);
    following_ = true;
    twinSteps_.clear();
    twinSeries_.clear();
    headroomProbes_.reset();
    setCursorStep({});
    for (size_t i = 0; i < runs_.size(); ++i) {
        const bool sharesTwin = i > 0 && runs_[i - 1].info.experiment == runs_[i].info.experiment;
        if (runs_[i].info.hasTwin && !sharesTwin) styles_.push_back(SeriesStyle::twin());
        twinSeries_.push_back(styles_.size() - 1);
    }
    for (StepPlot* each : plots_) each->setSeries(styles_);
    for (size_t i = runs_.size(); i < styles_.size(); ++i) divergence_->setSeriesName(i, tr("float32, nudged"));
    for (size_t i = 0; i < runs_.size(); ++i) {
        for (StepPlot* each : {loss_, divergence_, scale_, skips_}) each->reserve(i, runs_[i].steps.size());
        int64_t skips = 0;
        for (const StepRecord& step : runs_[i].steps) add(i, step, skips += step.skipped ? 1 : 0);
        for (const ValidationRecord& validation : runs_[i].validations) add(i, validation);
    }
}

void RunPlots::plotTwin(StepPlot* plot, size_t run, int64_t step, std::optional<double> value) {
    int64_t& last = twinSteps_.try_emplace({plot, twinSeries_[run]}, -1).first->second;
    if (value && step > last) plot->add(twinSeries_[run], last = step, *value);
}

void RunPlots::add(size_t run, const StepRecord& step, int64_t skipsSoFar) {
    loss_->add(run, step.step, step.loss, step.skipped);
    plotTwin(loss_, run, step.step, step.twinLoss);
    if (step.twinLoss) gap_->add(run, step.step, step.loss - *step.twinLoss, step.skipped);
    if (step.divergence) divergence_->add(run, step.step, *step.divergence);
    plotTwin(divergence_, run, step.step, step.drift);
    scale_->add(run, step.step, step.lossScale, step.skipped);
    skips_->add(run, step.step, static_cast<double>(skipsSoFar));
    if (step.lostUpdates) lostUpdates_->add(run, step.step, *step.lostUpdates);
}

void RunPlots::add(size_t run, const ValidationRecord& validation) {
    const Metric& metric = mostReadableMetric(validation);
    validation_->setValueTitle(describeMetric(metric));
    validation_->add(run, validation.step, metric.value);
    plotTwin(validation_, run, validation.step, metric.twin);
}

void RunPlots::addChange(size_t run, int64_t step) {
    styles_[run].name = qs(runs_[run].info.label());
    for (StepPlot* each : plots_) {
        each->setSeriesName(run, styles_[run].name);
        each->addChange(step);
    }
}

void RunPlots::showHeadroomOf(const std::string& layer) {
    if (std::exchange(headroomLayer_, layer) == layer) return;
    headroomProbes_.reset();
    refresh();
}

void RunPlots::plotHeadroom() {
    size_t probes = 0;
    forecastStep_.reset();
    for (const RunLog& run : runs_) {
        probes += run.probes.size();
        if (const auto step = forecastOverflowOf(run, headroomLayer_); step > run.totals.steps) forecastStep_ = step;
    }
    if (std::exchange(headroomProbes_, probes) != probes) {
        headroom_->clearPoints();
        headroom_->setValueTitle(tr("Bits in %1").arg(qs(headroomLayer_)));
        for (size_t i = 0; i < runs_.size(); ++i) {
            for (const ProbeRecord& probe : runs_[i].probes) {
                const LayerStatistics* const layer = probe.find(headroomLayer_);
                if (const auto bits = layer == nullptr ? std::nullopt : layer->headroom())
                    headroom_->add(i, probe.step, *bits);
            }
        }
    }
    for (size_t i = 0; i < runs_.size(); ++i)
        headroom_->setZeroForecast(i, forecastOverflowOf(runs_[i], headroomLayer_));
}

void RunPlots::refresh() {
    constexpr int64_t kMinStepsShown = 20;
    plotHeadroom();
    chooseVisiblePlots();
    int64_t latest = 0;
    for (const RunLog& run : runs_) latest = std::max(latest, run.totals.steps);
    for (StepPlot* each : plots_) each->setLatestStep(latest);
    auto last = static_cast<double>(std::max(latest, kMinStepsShown));
    if (forecastStep_ && !headroom_->isHidden() && isWithinForecastHorizon(*forecastStep_, latest))
        last = *forecastStep_;
    if (following_) setStepRange(-0.01 * last, 1.02 * last);
    redrawTimer_.start(0);
}

QString RunPlots::whyScaleIsFlat() const {
    const auto all = [this](const auto& predicate) { return std::ranges::all_of(runs_, predicate); };
    const bool hasStarted = !all([](const RunLog& run) { return run.steps.empty(); });
    const bool isOne = all([](const RunLog& run) { return run.steps.empty() || run.steps.back().lossScale == 1; });
    if (!hasStarted || !isOne) return tr("The loss scale has not moved.");
    return all([](const RunLog& run) { return run.info.latestPolicy().global.gradientFormat() == kBfloat16; })
               ? tr("bfloat16 has float32's range, so it needs no loss scaling.")
               : tr("Loss scaling is off, so the scale stays at 1.");
}

bool RunPlots::updateNote(StepPlot* plot) {
    if (runs_.empty()) {
        plot->setNote(plot->help());
        return plot == loss_ || plot == divergence_ || plot == validation_;
    }
    const auto all = [this](const auto& predicate) { return std::ranges::all_of(runs_, predicate); };
    const bool hasEnded = all([](const RunLog& run) { return run.totals.status != RunStatus::Running; });
    const bool hasTwin = !all([](const RunLog& run) { return !run.info.hasTwin; });
    QString note;
    if ((plot == divergence_ || plot == gap_) && !hasTwin) note = tr("There was no float32 twin to diverge from.");
    if (plot == divergence_ && all(&RunLog::isPlainFloat32)) note = tr("Float32 does not diverge from its twin.");
    if (plot == validation_ && plot->isEmpty())
        note = hasEnded ? tr("Nothing was validated. That takes validation data and a whole epoch.")
                        : tr("Validation data, if there is any, is measured after each epoch.");
    if (plot == scale_ && plot->isFlat()) note = whyScaleIsFlat();
    if (plot == skips_ && all([](const RunLog& run) { return run.totals.skippedSteps == 0; }))
        note = tr("No step has been skipped.");
    if (plot == lostUpdates_ && plot->isEmpty()) note = tr("The variables are float32, so no update is lost.");
    if (plot == headroom_ && plot->isEmpty()) note = tr("No probe found the chosen layer in a format of less range.");
    plot->setNote(note);
    // The loss scale's crosses show the skips already.
    return note.isEmpty() && plot != gap_ && plot != skips_ && (plot != headroom_ || forecastStep_);
}

void RunPlots::chooseVisiblePlots() {
    QStringList reasons;
    for (StepPlot* plot : plots_) {
        // A plot that a lesson points at leaves room for only one other.
        const bool isCrowdedOut = emphasized_ != nullptr && plot != (emphasized_ == loss_ ? validation_ : loss_);
        const bool deservesRoom = updateNote(plot) && !isCrowdedOut, isEnlarged = plot->parentWidget() != this;
        const auto choice = userChoices_.find(plot);
        const bool isShown =
            isEnlarged || plot == emphasized_ || (choice == userChoices_.end() ? deservesRoom : choice->second);
        if (plot->isHidden() == isShown) plot->setVisible(isShown);
        if (!isShown && !runs_.empty() && plot != gap_ && plot != headroom_ && plot != lostUpdates_)
            reasons << plot->note();
    }
    reasons.removeAll("");
    omissions_->setText(reasons.join("   "));
    omissions_->setHidden(reasons.isEmpty());
}

void RunPlots::emphasize(const QWidget* part) {
    constexpr int kEmphasis = 3;
    emphasized_ = nullptr;
    for (StepPlot* plot : plots_) {
        if (part != nullptr && plot->isAncestorOf(part)) emphasized_ = plot;
        row_->setStretchFactor(plot, plot == emphasized_ ? kEmphasis : 1);
    }
    refresh();
}

void RunPlots::zoomTo(double first, double last) {
    following_ = false;
    setStepRange(first, last);
}

void RunPlots::fitAndFollow() {
    following_ = true;
    refresh();
}

void RunPlots::setStepRange(double first, double last) {
    for (StepPlot* each : plots_) each->setStepRange(first, last);
    Q_EMIT stepRangeChanged(first, last);
    redrawTimer_.start(0);
}

void RunPlots::setCursorStep(std::optional<double> step) {
    for (StepPlot* each : plots_) each->setCursorStep(step);
    Q_EMIT cursorMoved(step);
    redrawTimer_.start(0);
}

// Redraws one plot per turn of the event loop, so that a click never waits for more than one.
void RunPlots::redrawNext() {
    const auto isDue = [](const StepPlot* plot) { return plot->isVisible() && plot->needsRedraw(); };
    if (std::ranges::none_of(plots_, isDue)) {
        redrawTimer_.stop();
        return Q_EMIT redrawn();
    }
    while (!isDue(plots_[nextToRedraw_])) nextToRedraw_ = (nextToRedraw_ + 1) % plots_.size();
    plots_[nextToRedraw_]->redraw();
    nextToRedraw_ = (nextToRedraw_ + 1) % plots_.size();
}

}  // namespace mantissa
