#include "widgets/predict/predict_page.h"

#include <QGridLayout>
#include <cmath>

#include "widgets/common/font_scaling.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"
#include "widgets/predict/confusion_matrix.h"
#include "widgets/predict/prediction_scatter.h"
#include "widgets/train/plot_commands.h"

namespace mantissa {
namespace {

QString describeScore(const PredictionSet& set, const std::optional<Metric>& metric) {
    const auto describe = [&](double value) {
        return metric->kind == MetricKind::Accuracy ? QString("%1%").arg(100 * value, 0, 'f', 1)
                                                    : qs(describeQuantity(value));
    };
    QStringList sentences;
    const std::optional<double> value = !metric ? std::nullopt : set.style.isTwin ? metric->twin : metric->value;
    if (value && std::isfinite(*value) && metric->kind != MetricKind::Loss) {
        sentences << (metric->kind == MetricKind::Accuracy ? PredictPage::tr("%1 right.")
                                                           : PredictPage::tr("Off by %1 on average."))
                         .arg(describe(*value));
        if (!set.style.isTwin && metric->twin)
            sentences << PredictPage::tr("Float32: %1.").arg(describe(*metric->twin));
    }
    const auto notFinite = std::ranges::count_if(*set.predicted, [](float each) { return !std::isfinite(each); });
    if (notFinite > 0)
        sentences << PredictPage::tr("%L1 of %L2 are not finite.").arg(notFinite).arg(set.predicted->size());
    return sentences.join(' ');
}

}  // namespace

PredictPage::PredictPage() {
    summary_->setObjectName("predictSummary");
    charts_->setWidgetResizable(true);
    charts_->setFocusPolicy(Qt::NoFocus);
    fixWidthInLines(trial_, 19);
    auto* top = new QHBoxLayout;
    top->setSpacing(10);
    top->addWidget(makeLabel(tr("Predict"), "title"));
    top->addWidget(summary_, 1);
    auto* columns = new QHBoxLayout;
    columns->addWidget(charts_, 1);
    columns->addWidget(trial_);
    QVBoxLayout* layout = makePageLayout(this);
    layout->addLayout(top);
    layout->addLayout(columns, 1);
    showRuns({}, {}, nullptr);
}

QWidget* PredictPage::makeCard(const PredictionSet& set, const std::optional<Metric>& metric) {
    auto* card = new Card(set.style.symbol() + ' ' + set.style.name);
    QLabel* const score = makeParagraph(describeScore(set, metric), "");
    score->setObjectName("predictionScore");
    card->body()->addWidget(score);
    const auto add = [&](auto* chart) {
        card->body()->addWidget(chart, 1);
        card->outlineWhileFocused(chart);
        addExportCommands(chart, {set.style.name, card, [chart] { return chart->csv(); },
                                  [this](const QString& error) { Q_EMIT failed(error); }});
    };
    set.record->areClasses ? add(new ConfusionMatrix(*set.record, *set.predicted, set.style))
                           : add(new PredictionScatter(set.record->targets, *set.predicted, set.style));
    card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    card->setMinimumHeight(17 * fontMetrics().height());
    return card;
}

void PredictPage::showRuns(std::span<const RunLog> runs, std::span<const SeriesStyle> styles,
                           std::shared_ptr<const DataSummary> summary) {
    constexpr int kColumns = 2;
    data_ = std::move(summary);
    records_.resize(runs.size());
    std::ranges::transform(runs, records_.begin(), &RunLog::predictions);
    auto* content = new QWidget;
    auto* grid = new QGridLayout(content);
    grid->setContentsMargins(0, 0, 0, 0);
    grid->setSpacing(10);
    std::vector<PredictionSet> sets;
    const auto add = [&](size_t run, const SeriesStyle& style, const std::vector<float>& predicted) {
        if (records_[run].examples.empty() || predicted.empty() || predicted.size() != records_[run].targets.size())
            return false;
        const std::vector<ValidationRecord>& validations = runs[run].validations;
        const auto metric = validations.empty() ? std::nullopt : std::optional(mostReadableMetric(validations.back()));
        const int place = grid->count();
        grid->addWidget(makeCard(sets.emplace_back(PredictionSet{style, &records_[run], &predicted}), metric),
                        place / kColumns, place % kColumns);
        return true;
    };
    QStringList missing;
    for (size_t i = 0; i < runs.size(); ++i) {
        if (!add(i, styles[i], records_[i].own)) missing << styles[i].name;
    }
    // One twin is enough: the first that has predictions.
    for (size_t i = 0; i < runs.size(); ++i) {
        if (add(i, SeriesStyle::twin(), records_[i].twin)) break;
    }
    charts_->setWidget(content);
    content->setAutoFillBackground(false);

    const bool hasEnded =
        std::ranges::any_of(runs, [](const RunLog& run) { return run.totals.status != RunStatus::Running; });
    summary_->setText(
        !hasEnded      ? tr("Press Run. When it ends, this page shows what each variant predicts.")
        : sets.empty() ? tr("No predictions were kept. That takes validation data, a whole epoch and a short answer.")
                       : tr("The first %L1 validation examples, at the last validation.")
                                 .arg(sets.front().record->examples.size()) +
                             (missing.empty() ? "" : tr(" There are none for %1.").arg(missing.join(", "))));
    trial_->setVisible(hasEnded);
    trial_->offer(hasEnded ? data_.get() : nullptr, std::move(sets));
}

}  // namespace mantissa
