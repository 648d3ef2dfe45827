#include "widgets/probes/probe_panel.h"

#include "widgets/common/card.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/train/plot_commands.h"

namespace mantissa {
namespace {

enum ProbedTensors { kOutputs, kGradients, kUpdates };

const Exponents& exponentsOf(const LayerFigures& layer, int tensors) {
    return tensors == kOutputs ? layer.outputs : tensors == kGradients ? layer.gradients : layer.updates;
}

/// The one that shows this kind of trouble best. Empty to leave the choice alone.
std::string_view measureFor(FindingKind kind) {
    switch (kind) {
        case FindingKind::ForwardOverflow:
        case FindingKind::SilentOverflow: return "largest_output";
        case FindingKind::BackwardOverflow: return "largest_gradient";
        case FindingKind::GradientUnderflow: return "gradients_flushed";
        case FindingKind::ValueUnderflow: return "output_error";
        case FindingKind::LostUpdates: return "lost_updates";
        default: return "";
    }
}

/// The first with gradients and weights, where most is to be seen.
std::string usualLayer(const ProbeRecord& probe) {
    const auto learns = [](const LayerFigures& layer) { return !layer.updates.empty(); };
    const auto found = std::ranges::find_if(probe.layers, learns);
    return found == probe.layers.end() ? "" : found->layer;
}

}  // namespace

ProbePanel::ProbePanel(const std::vector<RunLog>& runs) : runs_(runs) {
    for (const Measure& measure : measures()) measures_->addItem(measure.title);
    tensors_->addItems({tr("Outputs"), tr("Gradients"), tr("Updates")});
    tensors_->setCurrentIndex(kGradients);
    setWidgetNames(variants_, "probedVariant", tr("The run whose layers are shown"));
    setWidgetNames(measures_, "measure", tr("What the heat map shows"));
    setWidgetNames(tensors_, "probedTensors", tr("Whose exponents are shown"));
    setWidgetNames(time_, "probeTime", tr("The probe that is shown"));
    setWidgetNames(layerName_, "probedLayer", {});
    setWidgetNames(shares_, "probedShares", {});
    variants_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    measures_->setMaxVisibleItems(measures_->count());
    for (QLabel* label : {layerName_, shares_}) label->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);

    auto* layers = new Card(tr("Layers"));
    layers->header()->addStretch();
    layers->header()->addWidget(variants_);
    layers->header()->addWidget(measures_);
    layers->body()->addWidget(heat_, 1);
    auto* exponents = new Card;
    exponents->header()->addWidget(layerName_, 1);
    exponents->header()->addWidget(tensors_);
    exponents->body()->addWidget(chart_, 1);
    exponents->body()->addWidget(shares_);
    auto* timeRow = new QHBoxLayout;
    timeRow->setSpacing(10);
    timeRow->addWidget(time_, 1);
    timeRow->addWidget(moment_);
    moment_->setMinimumWidth(fontMetrics().averageCharWidth() * 22);
    moment_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    exponents->body()->addLayout(timeRow);
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins(0, 0, 0, 0);
    row->setSpacing(10);
    for (const auto& [card, share] : {std::pair{layers, 4}, {exponents, 3}}) {
        card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        row->addWidget(card, share);
    }
    const auto fail = [this](const QString& why) { Q_EMIT failed(why); };
    addExportCommands(heat_, {tr("Layers"), layers, [this] { return heat_->csv(); }, fail});
    addExportCommands(chart_, {tr("Exponents"), exponents, [this] { return chart_->csv(); }, fail});
    connectControls();
}

void ProbePanel::connectControls() {
    for (const QComboBox* box : {variants_, measures_, tensors_})
        connect(box, &QComboBox::activated, this, &ProbePanel::refresh);
    connect(time_, &QSlider::valueChanged, this, [this](int probe) {
        probe_ = probe == time_->maximum() ? std::nullopt : std::optional<size_t>(probe);
        refresh();
    });
    connect(heat_, &HeatMap::chosen, this, [this](size_t probe, size_t layer) {
        probe_ = probe + 1 == run()->probes.size() ? std::nullopt : std::optional(probe);
        chooseLayer(run()->probes.front().layers.at(layer).layer);
        Q_EMIT layerChosen(std::string(layer_));
    });
}

const RunLog* ProbePanel::run() const {
    return variants_->currentIndex() < 0 ? nullptr : &runs_.at(variants_->currentIndex());
}

void ProbePanel::startOver() {
    probe_.reset();
    heat_->showRun(nullptr, measures().front(), {});
    variants_->clear();
    for (const RunLog& run : runs_) variants_->addItem(qs(run.info.label()));
    variants_->setVisible(runs_.size() > 1);
    // Float32 has no error to show.
    const auto narrow = std::ranges::find_if_not(runs_, &RunLog::isPlainFloat32);
    if (narrow != runs_.end()) variants_->setCurrentIndex(static_cast<int>(narrow - runs_.begin()));
    refresh();
}

void ProbePanel::chooseLayer(const std::string& layer) {
    layer_ = layer;
    refresh();
}

void ProbePanel::turnTo(size_t run, const EventRecord& event, bool inTime) {
    const RunLog& log = runs_.at(run);
    variants_->setCurrentIndex(static_cast<int>(run));
    if (inTime && !log.probes.empty()) probe_ = log.probeAt(event.step) - log.probes.data();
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
    // A run's label says so once it has been changed.
    for (int i = 0; i < variants_->count(); ++i) {
        if (const QString label = qs(runs_.at(i).info.label()); label != variants_->itemText(i))
            variants_->setItemText(i, label);
    }
    const RunLog* const shown = run();
    const bool isOver = shown != nullptr && shown->tally.status != RunStatus::Running;
    heat_->showRun(shown, measures()[measures_->currentIndex()],
                   isOver ? tr("This run had no probes.")
                          : tr("Probes look into every layer now and then: its error against float32, its range and "
                               "its lost updates."));
    const bool hasProbes = shown != nullptr && !shown->probes.empty();
    const size_t last = hasProbes ? shown->probes.size() - 1 : 0, index = std::min(probe_.value_or(last), last);
    const ProbeRecord* const probe = hasProbes ? &shown->probes[index] : nullptr;
    const QSignalBlocker notTheUser(time_);
    time_->setRange(0, static_cast<int>(last));
    time_->setValue(static_cast<int>(index));
    time_->setVisible(hasProbes);
    const std::pair<int64_t, int64_t> now{hasProbes ? shown->info.id : 0, hasProbes ? probe->step : 0};
    if (std::exchange(announced_, now) != now) Q_EMIT probeShown(shown, probe);
    if (!hasProbes) {
        layerName_->setText(tr("Exponents"));
        for (QLabel* label : {shares_, moment_}) label->clear();
        return chart_->showNothing(tr("One layer's values before rounding, over the range of its format."));
    }
    if (probe->find(layer_) == nullptr) layer_ = usualLayer(*probe);
    heat_->setChosen(index, layer_);
    const QString scale = probe->lossScale == 1 ? "" : tr(", scale %1").arg(qs(describeMagnitude(probe->lossScale)));
    moment_->setText(tr("Step %L1").arg(probe->step) + scale);
    showExponents(*shown, *probe);
}

void ProbePanel::showExponents(const RunLog& run, const ProbeRecord& probe) {
    const int tensors = tensors_->currentIndex();
    const LayerFigures* const layer = probe.find(layer_);
    layerName_->setText(tr("Exponents in %1").arg(qs(layer_)));
    shares_->clear();
    if (layer == nullptr || exponentsOf(*layer, tensors).empty())
        return chart_->showNothing(tensors == kUpdates   ? tr("This layer has no weights to update.")
                                   : tensors == kOutputs ? tr("This layer only moves values about, and rounds none.")
                                                         : tr("This layer works out no gradient."));
    const Exponents& exponents = exponentsOf(*layer, tensors);
    const auto share = [&](int64_t count) { return qs(describeShare(exponents.share(count).value_or(0))); };
    shares_->setText(tr("%1 become zero  ·  %2 subnormal  ·  %3 overflow")
                         .arg(share(exponents.flushed), share(exponents.subnormal), share(exponents.overflowed)) +
                     (exponents.notFinite == 0 ? "" : tr("  ·  %L1 are NaN or infinite").arg(exponents.notFinite)));
    if (exponents.counts.empty())
        return chart_->showNothing(exponents.notFinite > 0
                                       ? tr("Nothing but NaN, infinity and zero reaches this layer.")
                                       : tr("Every value is exactly zero, even before rounding."));
    Exponents extent;
    for (const ProbeRecord& each : run.probes) {
        const size_t place = layer - probe.layers.data();
        if (place < each.layers.size()) extent += exponentsOf(each.layers[place], tensors);
    }
    const Policy& policy = layer->policy;
    chart_->showExponents({exponents,
                           tensors == kOutputs     ? policy.compute
                           : tensors == kGradients ? policy.gradientFormat()
                                                   : policy.variable,
                           policy.rounding.flushes, extent});
}

}  // namespace mantissa
