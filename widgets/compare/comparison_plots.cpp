#include "widgets/compare/comparison_plots.h"

#include <QTimer>

#include "widgets/common/chart_axes.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/result_text.h"

namespace mantissa {
namespace {

/// The most points on a curve. With more, the noise between batches would hide the bands.
constexpr int64_t kMaxPoints = 120;

/// The value of each seed at one step, and whether any of them skipped a step since the previous point.
struct SeedValues {
    std::vector<double> values;
    bool skipped = false;
};
using Curve = std::map<int64_t, SeedValues>;

/// Adds the run's mean over every `stepsPerPoint` steps to `curve`. One NaN makes a mean NaN, which the plot marks.
void addMeans(const RunLog& run, int64_t stepsPerPoint, bool marksSkips,
              const std::function<std::optional<double>(const StepRecord&)>& getValue, Curve& curve) {
    std::vector<double> values;
    bool skipped = false;
    int64_t lastMeasured = 0;
    for (const StepRecord& step : run.steps) {
        if (const std::optional<double> value = getValue(step)) {
            values.push_back(*value);
            lastMeasured = step.step;
        }
        skipped |= marksSkips && step.skipped;
        if (values.empty() || (step.step % stepsPerPoint != 0 && &step != &run.steps.back())) continue;
        SeedValues& point = curve[lastMeasured];  // A twin may have stopped before its run did.
        point.values.push_back(meanOf(std::exchange(values, {})));
        point.skipped |= std::exchange(skipped, false);
    }
}

void plotSeedMeans(const Curve& curve, size_t series, bool hasBand, StepPlot& plot) {
    for (const auto& [step, point] : curve) {
        const double mean = meanOf(point.values);
        plot.add(series, step, mean, point.skipped);
        if (hasBand && std::isfinite(mean))
            plot.addBand(series, step, std::ranges::min(point.values), std::ranges::max(point.values));
    }
}

}  // namespace

ComparisonPlots::ComparisonPlots() {
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins(0, 8, 0, 0);
    row->setSpacing(10);
    for (const auto& [plot, objectName] :
         {std::pair{loss_, "comparedLoss"}, {validation_, "comparedValidation"}, {divergence_, "comparedDivergence"}}) {
        plot->setObjectName(objectName);
        plot->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        row->addWidget(plot, plot == loss_ ? 4 : 3);
        connect(plot, &StepPlot::stepRangeChanged, this, [this](double first, double last) {
            for (StepPlot* each : plots_) each->setStepRange(first, last);
            redraw();
        });
        connect(plot, &StepPlot::cursorMoved, this, [this](std::optional<double> step) {
            for (StepPlot* each : plots_) each->setCursorStep(step);
            redraw();
        });
        connect(plot, &StepPlot::fitRequested, this, &ComparisonPlots::zoomToFit);
        connect(plot, &StepPlot::redrawNeeded, this, &ComparisonPlots::redraw);
        connect(plot, &StepPlot::failed, this, &ComparisonPlots::failed);
    }
}

void ComparisonPlots::redraw() {
    for (StepPlot* plot : plots_) {
        QTimer::singleShot(0, plot, [plot] {
            if (plot->needsRedraw()) plot->redraw();
        });
    }
}

void ComparisonPlots::zoomToFit() {
    const auto last = static_cast<double>(std::max<int64_t>(lastStep_, 1));
    for (StepPlot* plot : plots_) plot->setStepRange(-0.02 * last, 1.04 * last);
    redraw();
}

void ComparisonPlots::showComparison(const Comparison* comparison, const std::vector<SeriesStyle>& styles) {
    for (StepPlot* plot : plots_) plot->setSeries(styles);
    lastStep_ = 0;
    bool isValidated = false, hasTwin = false;
    for (size_t i = 0; comparison != nullptr && i < comparison->runs.size(); ++i)
        lastStep_ = std::max(lastStep_, comparison->runs[i].log.totals.steps);
    const auto stepsPerPoint = static_cast<int64_t>(wholeTickStep(static_cast<double>(lastStep_) / kMaxPoints));
    loss_->setValueTitle(stepsPerPoint == 1 ? tr("Batch loss") : tr("Mean of %L1 batches").arg(stepsPerPoint));
    for (StepPlot* plot : plots_) plot->setLatestStep(lastStep_);
    for (StepPlot* plot : {loss_, divergence_}) plot->setStepsPerPoint(stepsPerPoint);
    std::optional<Metric> metric;
    for (size_t series = 0; comparison != nullptr && series < styles.size(); ++series) {
        const SeedGroup& group = comparison->groups[series];
        Curve loss, validation, divergence;
        for (const size_t index : group.runs) {
            const RunLog& run = comparison->runs[index].log;
            addMeans(
                run, stepsPerPoint, !group.isTwin,
                [&](const StepRecord& step) { return group.isTwin ? step.twinLoss : step.loss; }, loss);
            if (!group.isTwin) addMeans(run, stepsPerPoint, false, &StepRecord::divergence, divergence);
            for (const ValidationRecord& record : run.validations) {
                const Metric& headline = mostReadableMetric(record);
                if (!metric) metric = headline;
                const std::optional<double> value = group.isTwin ? headline.twin : headline.value;
                if (headline.name() == metric->name() && value) validation[record.step].values.push_back(*value);
            }
        }
        for (const auto& [curve, plot] :
             {std::pair{&loss, loss_}, {&validation, validation_}, {&divergence, divergence_}})
            plotSeedMeans(*curve, series, group.runs.size() > 1, *plot);
        isValidated |= !validation.empty();
        hasTwin |= !divergence.empty();
    }
    if (metric) validation_->setValueTitle(describeMetric(*metric));
    loss_->setNote(comparison != nullptr ? "" : tr("Each run's loss. Several seeds make a band."));
    validation_->setNote(isValidated             ? ""
                         : comparison != nullptr ? tr("None of these runs was validated.")
                                                 : tr("The result on held-out data."));
    divergence_->setNote(hasTwin                 ? ""
                         : comparison != nullptr ? tr("None of these runs had a twin.")
                                                 : tr("The drift from float32."));
    zoomToFit();
}

}  // namespace mantissa
