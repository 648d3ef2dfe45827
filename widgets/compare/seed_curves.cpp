#include "widgets/compare/seed_curves.h"

#include <QTimer>

#include "widgets/common/chart_axes.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

/// More would be a blur of batch noise, in which no band could be seen.
constexpr int64_t kMostPoints = 120;

/// What each seed has at one place on the axis.
struct Point {
    std::vector<double> values;
    bool skipped = false;
};
using Curve = std::map<int64_t, Point>;

/// The mean of each `span` steps. One NaN makes it NaN, which the plot marks.
void addMeans(const RunLog& run, int64_t span, bool marksSkips,
              const std::function<std::optional<double>(const StepRecord&)>& figure, Curve& curve) {
    std::vector<double> values;
    bool skipped = false;
    int64_t lastMeasured = 0;
    for (const StepRecord& step : run.steps) {
        if (const std::optional<double> value = figure(step)) {
            values.push_back(*value);
            lastMeasured = step.step;
        }
        skipped |= marksSkips && step.skipped;
        if (values.empty() || (step.step % span != 0 && &step != &run.steps.back())) continue;
        Point& point = curve[lastMeasured];  // A twin may have stopped before its run did.
        point.values.push_back(meanOf(std::exchange(values, {})));
        point.skipped |= std::exchange(skipped, false);
    }
}

void draw(const Curve& curve, size_t series, bool hasBand, StepPlot& plot) {
    for (const auto& [step, point] : curve) {
        const double mean = meanOf(point.values);
        plot.add(series, step, mean, point.skipped);
        if (hasBand && std::isfinite(mean))
            plot.addBand(series, step, std::ranges::min(point.values), std::ranges::max(point.values));
    }
}

}  // namespace

SeedCurves::SeedCurves() {
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins(0, 8, 0, 0);
    row->setSpacing(10);
    for (const auto& [plot, objectName] :
         {std::pair{loss_, "comparedLoss"}, {validation_, "comparedValidation"}, {divergence_, "comparedDivergence"}}) {
        plot->setObjectName(objectName);
        plot->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        row->addWidget(plot, plot == loss_ ? 4 : 3);
        connect(plot, &StepPlot::stepsChosen, this, [this](double first, double last) {
            for (StepPlot* each : plots_) each->setSteps(first, last);
            redraw();
        });
        connect(plot, &StepPlot::cursorMoved, this, [this](std::optional<double> step) {
            for (StepPlot* each : plots_) each->setCursorStep(step);
            redraw();
        });
        connect(plot, &StepPlot::fitRequested, this, &SeedCurves::fit);
        connect(plot, &StepPlot::outdated, this, &SeedCurves::redraw);
        connect(plot, &StepPlot::failed, this, &SeedCurves::failed);
    }
}

void SeedCurves::redraw() {
    for (StepPlot* plot : plots_) {
        QTimer::singleShot(0, plot, [plot] {
            if (plot->needsRedraw()) plot->redraw();
        });
    }
}

void SeedCurves::fit() {
    const auto last = static_cast<double>(std::max<int64_t>(lastStep_, 1));
    for (StepPlot* plot : plots_) plot->setSteps(-0.02 * last, 1.04 * last);
    redraw();
}

void SeedCurves::showComparison(const Comparison* comparison, const std::vector<SeriesStyle>& styles) {
    for (StepPlot* plot : plots_) plot->setSeries(styles);
    lastStep_ = 0;
    bool isValidated = false, hasTwin = false;
    for (size_t i = 0; comparison != nullptr && i < comparison->runs.size(); ++i)
        lastStep_ = std::max(lastStep_, comparison->runs[i].log.tally.steps);
    const auto span = static_cast<int64_t>(wholeTickStep(static_cast<double>(lastStep_) / kMostPoints));
    loss_->setValueTitle(span == 1 ? tr("Batch loss") : tr("Mean of %L1 batches").arg(span));
    for (StepPlot* plot : plots_) plot->setLatestStep(lastStep_);
    for (StepPlot* plot : {loss_, divergence_}) plot->setStepsPerPoint(span);
    std::string metric;
    for (size_t series = 0; comparison != nullptr && series < styles.size(); ++series) {
        const Group& group = comparison->groups[series];
        Curve loss, validation, divergence;
        for (const size_t index : group.runs) {
            const RunLog& run = comparison->runs[index].log;
            addMeans(
                run, span, !group.isTwin,
                [&](const StepRecord& step) { return group.isTwin ? step.twinLoss : step.loss; }, loss);
            if (!group.isTwin) addMeans(run, span, false, &StepRecord::divergence, divergence);
            for (const ValidationRecord& record : run.validations) {
                const Metric& headline = headlineMetric(record);
                if (metric.empty()) metric = headline.name();
                const std::optional<double> value = group.isTwin ? headline.twin : headline.value;
                if (headline.name() == metric && value) validation[record.step].values.push_back(*value);
            }
        }
        for (const auto& [curve, plot] :
             {std::pair{&loss, loss_}, {&validation, validation_}, {&divergence, divergence_}})
            draw(*curve, series, group.runs.size() > 1, *plot);
        isValidated |= !validation.empty();
        hasTwin |= !divergence.empty();
    }
    if (!metric.empty()) validation_->setValueTitle(asSentence(metric.substr(metric.find('_') + 1)));
    loss_->setNote(comparison != nullptr ? "" : tr("Each run's loss. Several seeds make a band."));
    validation_->setNote(isValidated             ? ""
                         : comparison != nullptr ? tr("None of these runs was validated.")
                                                 : tr("The result on held-out data."));
    divergence_->setNote(hasTwin                 ? ""
                         : comparison != nullptr ? tr("None of these runs had a twin.")
                                                 : tr("The drift from float32."));
    fit();
}

}  // namespace mantissa
