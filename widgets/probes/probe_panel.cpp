#include "widgets/probes/probe_panel.h"

#include "engine/runs/exports/csv_cell.h"
#include "widgets/common/card.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/stage.h"
#include "widgets/probes/recipe_ranking_dialog.h"
#include "widgets/train/plot_commands.h"

namespace mantissa {
namespace {

enum ProbedTensors { kOutputs, kGradients, kUpdates };

const ExponentCounts& exponentsOf(const LayerStatistics& layer, int tensors) {
    return tensors == kOutputs ? layer.outputs : tensors == kGradients ? layer.gradients : layer.updates;
}

/// Returns the key of the measure that shows this kind of finding best, or an empty string if none does.
std::string_view measureFor(FindingKind kind) {
    switch (kind) {
        case FindingKind::ForwardOverflow:
        case FindingKind::SilentOverflow: return "largest_output";
        case FindingKind::BackwardOverflow: return "largest_gradient";
        case FindingKind::GradientUnderflow: return "gradients_flushed";
        case FindingKind::ValueUnderflow: return "output_error";
        case FindingKind::LostUpdates: return "lost_updates";
        case FindingKind::OverflowAhead: return "headroom";
        case FindingKind::Outlier: return "operands_flushed";
        case FindingKind::MergedInputs:
        case FindingKind::SharedOffset:
        case FindingKind::RoundingError: return "added_error";
        default: return "";
    }
}

/// Returns the first layer with trainable weights, since it has outputs, gradients and updates to show.
std::string defaultProbedLayer(const ProbeRecord& probe) {
    const auto hasUpdates = [](const LayerStatistics& layer) { return !layer.updates.empty(); };
    const auto found = std::ranges::find_if(probe.layers, hasUpdates);
    return found == probe.layers.end() ? "" : found->layer;
}

/// Returns rich text: the lowest value, the colour ramp and the highest.
QString describeColorScale(const ColorScale& scale) {
    QString ramp;
    for (int eighth = 0; eighth <= 8; ++eighth)
        ramp +=
            QString("<span style='background:%1'>&nbsp;&nbsp;</span>").arg(ColorScale::colorOf(eighth / 8.0).name());
    const auto [lowest, highest] = scale.legendLabels();
    return lowest.isEmpty() ? QString() : lowest + "&nbsp;" + ramp + "&nbsp;" + highest;
}

}  // namespace

ProbePanel::ProbePanel(const std::vector<RunLog>& runs, const std::vector<Verdict>& verdicts)
    : runs_(runs), verdicts_(verdicts) {
    for (const Measure& measure : measures()) measures_->addItem(measure.title);
    tensors_->addItems({tr("Outputs"), tr("Gradients"), tr("Updates")});
    tensors_->setCurrentIndex(kGradients);
    setWidgetNames(variants_, "probedVariant", tr("The run whose layers are shown"));
    setWidgetNames(measures_, "measure", tr("What the heat map shows"));
    setWidgetNames(tensors_, "probedTensors", tr("Whose exponents are shown"));
    setWidgetNames(probeSlider_, "probeTime", tr("The probe that is shown"));
    setWidgetNames(layerName_, "probedLayer", {});
    setWidgetNames(fractionsLabel_, "probedShares", {});
    for (const auto& [box, letters] : {std::pair{variants_, 9}, {measures_, 16}}) {
        box->setMinimumContentsLength(letters);
        box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    }
    measures_->view()->setMinimumWidth(measures_->view()->sizeHintForColumn(0) + 24);
    legend_->setProperty("role", "help");
    legend_->setTextFormat(Qt::RichText);
    legend_->setToolTip(tr("The heat map's scale, from best to worst. A hatched cell is NaN or infinite."));
    measures_->setMaxVisibleItems(measures_->count());
    for (QLabel* label : {layerName_, fractionsLabel_})
        label->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);

    auto* layers = new Card(tr("Layers"));
    layers->header()->addWidget(filter_, 1);
    layers->header()->addWidget(variants_, 1);
    layers->header()->addWidget(measures_, 2);
    layers->header()->addWidget(legend_);
    layers->header()->addWidget(recipes_);
    recipes_->setToolTip(tr("Rank the layers by the harm that an FP8 or FP4 recipe would do in each"));
    filter_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    layers->body()->addWidget(tree_, 1);
    layers->outlineWhileFocused(tree_);
    auto* exponents = new Card;
    exponents->header()->addWidget(layerName_, 1);
    exponents->header()->addWidget(tensors_);
    exponents->body()->addWidget(chart_, 1);
    exponents->outlineWhileFocused(chart_);
    exponents->body()->addWidget(fractionsLabel_);
    auto* sliderRow = new QHBoxLayout;
    sliderRow->setSpacing(10);
    sliderRow->addWidget(probeSlider_, 1);
    sliderRow->addWidget(stepLabel_);
    stepLabel_->setMinimumWidth(fontMetrics().averageCharWidth() * 22);
    stepLabel_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    exponents->body()->addLayout(sliderRow);
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins(0, 0, 0, 0);
    row->setSpacing(10);
    for (const auto& [card, stretch] : {std::pair{layers, 5}, {exponents, 3}}) {
        card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        row->addWidget(card, stretch);
    }
    const auto fail = [this](const QString& error) { Q_EMIT failed(error); };
    addPlotCommand(tree_, tr("Fold All"), Qt::Key_BracketLeft, [this] { tree_->collapseAll(); });
    addPlotCommand(tree_, tr("Unfold All"), Qt::Key_BracketRight, [this] { tree_->expandAll(); });
    addPlotCommand(tree_, tr("Enlarge or Restore"), Qt::Key_E, [layers] { Stage::toggle(layers); });
    addPlotCommand(chart_, tr("Enlarge or Restore"), Qt::Key_E, [exponents] { Stage::toggle(exponents); });
    addExportCommands(tree_, {tr("Layers"), layers, [this] { return csv(); }, fail});
    addExportCommands(chart_, {tr("Exponents"), exponents, [this] { return chart_->csv(); }, fail});
    connectControls();
}

void ProbePanel::connectControls() {
    connect(recipes_, &QPushButton::clicked, this, &ProbePanel::showRecipeRanking);
    for (const QComboBox* box : {variants_, measures_, tensors_})
        connect(box, &QComboBox::activated, this, &ProbePanel::refresh);
    connect(probeSlider_, &QSlider::valueChanged, this, [this](int probe) {
        probe_ = probe == probeSlider_->maximum() ? std::nullopt : std::optional<size_t>(probe);
        refresh();
    });
    connect(tree_, &LayerTree::probeChosen, this,
            [this](size_t probe) { probeSlider_->setValue(static_cast<int>(probe)); });
    connect(tree_, &LayerTree::layerChosen, this, [this](const std::string& layer) {
        chooseLayer(layer);
        Q_EMIT layerChosen(layer);
    });
    connect(filter_, &QLineEdit::textChanged, this, [this](const QString& text) {
        tree_->layers().setFilter(LayerFilter(text));
        tree_->showLayer(layer_);
    });
}

void ProbePanel::showRecipeRanking() {
    const RunLog* const shown = run();
    if (shown == nullptr || shown->probes.empty()) return;
    auto* dialog = new RecipeRankingDialog(*shown, shown->probes.at(probeSlider_->value()).step, this);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &RecipeRankingDialog::layerChosen, tree_, &LayerTree::layerChosen);
    dialog->show();
}

void ProbePanel::resizeEvent(QResizeEvent*) {
    constexpr int kLinesWithLegend = 62;
    legend_->setVisible(width() >= kLinesWithLegend * fontMetrics().height());
}

bool ProbePanel::hasLayer(const std::string& layer) const {
    return run() != nullptr && !run()->probes.empty() && run()->probes.front().find(layer) != nullptr;
}

const RunLog* ProbePanel::run() const {
    return variants_->currentIndex() < 0 ? nullptr : &runs_.at(variants_->currentIndex());
}

void ProbePanel::resetForNewRuns() {
    probe_.reset();
    showLayers(nullptr, 0);
    variants_->clear();
    for (const RunLog& run : runs_) variants_->addItem(qs(run.info.label()));
    variants_->setVisible(runs_.size() > 1);
    // Float32 has no error to show.
    const auto lowPrecision = std::ranges::find_if_not(runs_, &RunLog::isPlainFloat32);
    if (lowPrecision != runs_.end()) variants_->setCurrentIndex(static_cast<int>(lowPrecision - runs_.begin()));
    refresh();
}

void ProbePanel::chooseLayer(const std::string& layer) {
    layer_ = layer;
    needsReveal_ = true;
    if (hasLayer(layer) && !LayerFilter(filter_->text()).matches(layer)) filter_->clear();
    refresh();
}

void ProbePanel::focusOnEvent(size_t run, const EventRecord& event, bool seekToStep) {
    const RunLog& log = runs_.at(run);
    variants_->setCurrentIndex(static_cast<int>(run));
    if (seekToStep && !log.probes.empty()) probe_ = log.probeAt(event.step) - log.probes.data();
    if (event.pass)
        tensors_->setCurrentIndex(event.pass == StepPass::Forward    ? kOutputs
                                  : event.pass == StepPass::Backward ? kGradients
                                                                     : kUpdates);
    for (int i = 0; event.finding && i < measures_->count(); ++i) {
        if (measures()[i].key == measureFor(event.finding->kind)) measures_->setCurrentIndex(i);
    }
    chooseLayer(event.layer.empty() ? layer_ : event.layer);
}

void ProbePanel::refresh() {
    // A run's label changes when its policy is changed.
    for (int i = 0; i < variants_->count(); ++i) {
        if (const QString label = qs(runs_.at(i).info.label()); label != variants_->itemText(i))
            variants_->setItemText(i, label);
    }
    const RunLog* const shown = run();
    const bool hasProbes = shown != nullptr && !shown->probes.empty();
    const size_t last = hasProbes ? shown->probes.size() - 1 : 0, index = std::min(probe_.value_or(last), last);
    const ProbeRecord* const probe = hasProbes ? &shown->probes[index] : nullptr;
    showLayers(shown, index);
    const QSignalBlocker blocker(probeSlider_);
    probeSlider_->setRange(0, static_cast<int>(last));
    probeSlider_->setValue(static_cast<int>(index));
    probeSlider_->setVisible(hasProbes);
    recipes_->setVisible(hasProbes);
    const std::pair<int64_t, int64_t> now{hasProbes ? shown->info.id : 0, hasProbes ? probe->step : 0};
    if (std::exchange(lastEmitted_, now) != now) Q_EMIT probeShown(shown, probe);
    if (!hasProbes) {
        layerName_->setText(tr("Exponents"));
        for (QLabel* label : {fractionsLabel_, stepLabel_}) label->clear();
        return chart_->showNothing(tr("One layer's values before rounding, over the range of its format."));
    }
    if (probe->find(layer_) == nullptr) layer_ = defaultProbedLayer(*probe);
    if (std::exchange(needsReveal_, false)) tree_->showLayer(layer_);
    Q_EMIT layerShown(layer_);
    const QString scale = probe->lossScale == 1 ? "" : tr(", scale %1").arg(qs(describeMagnitude(probe->lossScale)));
    stepLabel_->setText(tr("Step %L1").arg(probe->step) + scale);
    showExponents(*shown, *probe);
}

void ProbePanel::showLayers(const RunLog* run, size_t probe) {
    std::vector<std::string> faulty;
    const size_t index = run == nullptr ? verdicts_.size() : run - runs_.data();
    if (index < verdicts_.size() && verdicts_[index].safety != Safety::Safe) {
        for (const EventRecord& event : verdicts_[index].findings) faulty.push_back(event.layer);
    }
    tree_->layers().showRun(run, measures()[measures_->currentIndex()], probe, faulty);
    tree_->setLastTrainedStep(run == nullptr ? 0 : run->totals.steps);
    tree_->setSelectedProbe(probe);
    tree_->setPlaceholderText(run != nullptr && run->totals.status != RunStatus::Running
                                  ? tr("This run had no probes.")
                                  : tr("Probes look into every layer now and then: its error against float32, its "
                                       "range and its lost updates."));
    const std::optional<ColorScale>& scale = tree_->layers().colorScale();
    legend_->setText(scale ? describeColorScale(*scale) : "");
}

std::string ProbePanel::csv() const {
    const Measure& measure = measures()[measures_->currentIndex()];
    std::string table = fmt::format("layer,step,{}\n", measure.key);
    if (run() == nullptr) return table;
    for (const ProbeRecord& probe : run()->probes) {
        for (const LayerStatistics& layer : probe.layers) {
            if (const auto value = measure.of(layer))
                table += csvCell(layer.layer) + ',' + csvCell(probe.step) + ',' + csvCell(*value) + '\n';
        }
    }
    return table;
}

void ProbePanel::showExponents(const RunLog& run, const ProbeRecord& probe) {
    const int tensors = tensors_->currentIndex();
    const LayerStatistics* const layer = probe.find(layer_);
    layerName_->setText(tr("Exponents in %1").arg(qs(layer_)));
    layerName_->setToolTip(plainToolTip(layerName_->text()));
    fractionsLabel_->clear();
    if (layer == nullptr || exponentsOf(*layer, tensors).empty())
        return chart_->showNothing(tensors == kUpdates   ? tr("This layer has no weights to update.")
                                   : tensors == kOutputs ? tr("This layer only moves values about, and rounds none.")
                                                         : tr("This layer works out no gradient."));
    const ExponentCounts& exponents = exponentsOf(*layer, tensors);
    const auto percent = [&](int64_t count) { return qs(describePercent(exponents.fraction(count).value_or(0))); };
    fractionsLabel_->setText(
        tr("%1 become zero  ·  %2 subnormal  ·  %3 overflow")
            .arg(percent(exponents.flushed), percent(exponents.subnormal), percent(exponents.overflowed)) +
        (exponents.notFinite == 0 ? "" : tr("  ·  %L1 are NaN or infinite").arg(exponents.notFinite)));
    if (exponents.counts.empty())
        return chart_->showNothing(exponents.notFinite > 0 ? tr("Every value is NaN, infinite or zero.")
                                                           : tr("Every value is exactly zero, even before rounding."));
    ExponentCounts extent;
    for (const ProbeRecord& each : run.probes) {
        const size_t layerIndex = layer - probe.layers.data();
        if (layerIndex < each.layers.size()) extent += exponentsOf(each.layers[layerIndex], tensors);
    }
    const Policy& policy = layer->policy;
    chart_->showExponents({exponents,
                           tensors == kOutputs     ? policy.compute
                           : tensors == kGradients ? policy.gradientFormat()
                                                   : policy.variable,
                           policy.rounding.flushes, extent});
}

}  // namespace mantissa
