#include "widgets/compare/compare_page.h"

#include <QEvent>
#include <QScrollArea>
#include <QSplitter>
#include <QTimer>

#include "widgets/common/controls.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"
#include "widgets/train/plot_commands.h"

namespace mantissa {
namespace {

constexpr size_t kMaxExamplesShown = 500;
constexpr int kSweepTab = 1, kGraphTab = 2;

QWidget* wrapInTab(QWidget* card) {
    auto* tab = new QWidget;
    auto* layout = new QVBoxLayout(tab);
    layout->setContentsMargins(0, 8, 0, 0);
    layout->addWidget(card);
    return tab;
}

}  // namespace

QWidget* ComparePage::makeVerdictCard() {
    setWidgetNames(verdicts_, "verdicts", tr("Verdicts"));
    verdicts_->setTextFormat(Qt::RichText);
    verdicts_->setAlignment(Qt::AlignTop);
    verdicts_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    auto* content = new QWidget;
    auto* column = new QVBoxLayout(content);
    column->setContentsMargins(0, 0, 0, 0);
    column->addWidget(gaps_);
    column->addWidget(verdicts_, 1);
    auto* scroller = new QScrollArea;
    scroller->setWidget(content);
    scroller->setFocusPolicy(Qt::NoFocus);
    content->setAutoFillBackground(false);
    scroller->setWidgetResizable(true);
    auto* verdictCard = new Card(tr("Verdict"));
    setWidgetNames(tolerance_, "comparedTolerance", tr("Tolerance"));
    tolerance_->setRange(0, 100);
    tolerance_->setDecimals(1);
    tolerance_->setKeyboardTracking(false);
    tolerance_->setPrefix(tr("Tolerance: "));
    tolerance_->setSuffix("%");
    tolerance_->setSpecialValueText(tr("Each run's own tolerance"));
    connect(tolerance_, &QDoubleSpinBox::valueChanged, this, &ComparePage::toleranceChanged);
    verdictCard->header()->addStretch();
    verdictCard->header()->addWidget(tolerance_);
    verdictCard->body()->addWidget(scroller, 1);
    return verdictCard;
}

ComparePage::ComparePage(const EditorState& editor) : editor_(editor) {
    addTabs();
    auto* rows = new QSplitter(Qt::Vertical);
    for (QWidget* row : std::initializer_list<QWidget*>{makeVerdictCard(), tabs_}) {
        row->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        rows->addWidget(row);
    }
    rows->setSizes({480, 520});
    fixWidthInLines(picker_, 21);
    auto* columns = new QHBoxLayout;
    columns->addWidget(picker_);
    columns->addWidget(rows, 1);
    QVBoxLayout* layout = makePageLayout(this);
    layout->addLayout(makeTitleRow());
    layout->addLayout(columns, 1);

    connect(gaps_, &GapChart::layerChosen, this, &ComparePage::layerRequested);
    connect(curves_, &ComparisonPlots::failed, this, &ComparePage::failed);
    connect(measureBox_, &QComboBox::activated, this, &ComparePage::showLayers);
    connect(profiledVariant_, &QComboBox::activated, this, &ComparePage::showProfile);
    for (const TextTableView* table : {layers_, profileTable_}) {
        connect(table, &QTableView::clicked, this, [this](const QModelIndex& index) {
            Q_EMIT layerChosen(index.siblingAtColumn(0).data().toString().toStdString());
        });
    }
    showComparison(nullptr);
}

std::optional<double> ComparePage::tolerance() const {
    return tolerance_->value() == 0 ? std::nullopt : std::optional(tolerance_->value() / 100);
}

QLayout* ComparePage::makeTitleRow() {
    auto* exportButton = new QPushButton(tr("Export…"));
    exportButton->setObjectName("exportCompared");
    exportButton->setEnabled(false);
    connect(exportButton, &QPushButton::clicked, this, &ComparePage::exportRequested);
    connect(picker_, &RunPicker::chosenChanged, this,
            [this, exportButton] { exportButton->setEnabled(!picker_->chosen().empty()); });
    auto* row = new QHBoxLayout;
    row->addWidget(makeLabel(tr("Compare"), "title"), 1);
    row->addWidget(exportButton);
    return row;
}

void ComparePage::addTabs() {
    auto* settings = new Card(tr("What differs between their settings"));
    settings->body()->addWidget(settings_, 1);
    auto* layers = new Card(tr("The mean over each run's probes"));
    setWidgetNames(measureBox_, "comparedMeasure", tr("What is compared by layer"));
    for (const Measure& measure : measures()) measureBox_->addItem(measure.title);
    measureBox_->setMaxVisibleItems(measureBox_->count());
    layers->header()->addStretch();
    QLineEdit* const filter = makeFilterBox("comparedLayerFilter", tr("Show only the layers with this in their name"));
    connect(filter, &QLineEdit::textChanged, layers_, &TextTableView::setFilterText);
    layers_->setTextElideMode(Qt::ElideLeft);
    layers->header()->addWidget(filter);
    layers->header()->addWidget(measureBox_);
    layers->body()->addWidget(layers_, 1);
    auto* examples = new Card;
    setWidgetNames(disagreement_, "disagreement", {});
    examples->header()->addWidget(disagreement_);
    examples->body()->addWidget(examples_, 1);

    auto* time = new Card;
    setWidgetNames(profiledVariant_, "timedVariant", tr("The variant whose time is shown"));
    auto* controls = new QVBoxLayout;
    controls->addWidget(profiledVariant_);
    controls->addWidget(profileBar_);
    controls->addStretch();
    fixWidthInLines(profileBar_, 15);
    auto* sideBySide = new QHBoxLayout;
    sideBySide->setSpacing(14);
    sideBySide->addLayout(controls);
    sideBySide->addWidget(profileTable_, 1);
    time->body()->addLayout(sideBySide, 1);

    tabs_->setObjectName("comparisons");
    tabs_->addTab(curves_, tr("Curves"));
    sweepCard_->body()->addWidget(sweep_, 1);
    sweepCard_->outlineWhileFocused(sweep_);
    addExportCommands(sweep_, {tr("Sweep"), sweepCard_, [this] { return sweep_->csv(); },
                               [this](const QString& error) { Q_EMIT failed(error); }});
    tabs_->insertTab(kSweepTab, wrapInTab(sweepCard_), tr("Sweep"));
    tabs_->insertTab(kGraphTab, wrapInTab(difference_), tr("Differences"));
    auto* figures = new Card;
    figures->body()->addWidget(metrics_, 1);
    tabs_->addTab(wrapInTab(figures), tr("Figures"));
    tabs_->addTab(wrapInTab(settings), tr("Settings"));
    tabs_->addTab(wrapInTab(layers), tr("Layers"));
    tabs_->addTab(wrapInTab(examples), tr("Examples"));
    tabs_->addTab(wrapInTab(time), tr("Time"));
}

bool ComparePage::event(QEvent* event) {
    if (event->type() == QEvent::Show) Q_EMIT shown();
    if (event->type() == QEvent::PaletteChange) QTimer::singleShot(0, this, &ComparePage::refresh);
    return QWidget::event(event);
}

void ComparePage::chooseStyles(const std::optional<SweepCurves>& sweep) {
    styles_.clear();
    if (!comparison_) return;
    std::vector<std::string> variants;
    for (const SeedGroup& group : comparison_->groups) {
        if (!group.isTwin) variants.push_back(comparison_->firstRunOf(group).info.variant);
    }
    styles_ = editor_.palette().stylesFor(variants);
    styles_.resize(comparison_->groups.size(), SeriesStyle::twin());  // The twins' groups come last.
    for (size_t i = 0; i < styles_.size(); ++i) styles_[i].name = qs(comparison_->groups[i].name);
    if (!sweep || !sweep->isNumeric || sweep->curves.size() > 1) return;
    for (const auto& [value, group] : sweep->curves.front().groups)
        styles_[group].position = static_cast<double>(value) / static_cast<double>(sweep->values.size() - 1);
}

void ComparePage::showSweep(const std::optional<SweepCurves>& sweep) {
    const bool wasHidden = !tabs_->isTabVisible(kSweepTab);
    tabs_->setTabVisible(kSweepTab, sweep.has_value());
    if (!sweep) return;
    sweep_->showSweep(*comparison_, *sweep, styles_);
    sweepCard_->heading()->setText(sweep_->title());
    if (wasHidden && sweep->isNumeric) tabs_->setCurrentIndex(kSweepTab);
}

void ComparePage::showComparison(std::shared_ptr<const Comparison> comparison, Project model) {
    comparison_ = std::move(comparison);
    const std::optional<SweepCurves> sweep = comparison_ ? findSweepCurves(*comparison_) : std::nullopt;
    chooseStyles(sweep);
    showSweep(sweep);
    tabs_->setTabVisible(kGraphTab, model.variants.size() > 1);
    difference_->setProject(std::move(model));
    gaps_->showComparison(comparison_.get(), styles_);
    curves_->showComparison(comparison_.get(), styles_);
    showProfiles({});
    refresh();
    if (!comparison_) {
        metrics_->showNothing(tr("Final metrics, divergence, skips, step time and memory."));
        settings_->showNothing(tr("Tick two runs or more."));
        disagreement_->setText(tr("Validation examples"));
        return examples_->showNothing(tr("Those on which the runs disagree."));
    }
    metrics_->showTable(resultsTable(*comparison_));
    const TextTable settings = settingsTable(*comparison_);
    settings.size() > 1 ? settings_->showTable(settings) : settings_->showNothing(tr("Nothing but the seed."));
    const Disagreements disagreements = findDisagreements(*comparison_, kMaxExamplesShown);
    disagreement_->setText(disagreements.table.empty() ? tr("Validation examples") : qs(disagreements.summary));
    disagreements.table.empty() ? examples_->showNothing(qs(disagreements.summary))
                                : examples_->showTable(disagreements.table);
}

void ComparePage::refresh() {
    showVerdicts();
    showLayers();
    showProfile();
}

void ComparePage::showVerdicts() {
    if (!comparison_)
        return verdicts_->setText(tr(
            "Tick stored runs to compare them. The verdict says whether each is safe, and more seeds make it surer."));
    QString lines;
    for (size_t i = 0; i < styles_.size(); ++i) {
        const SeedGroup& group = comparison_->groups[i];
        const QString rest =
            group.message.empty() ? tr(" is the baseline.") : qs(group.message.substr(group.name.size()));
        lines +=
            "<p style='margin:2px 0'><b>" + styles_[i].label(styles_[i].name) + "</b>" + rest.toHtmlEscaped() + "</p>";
    }
    lines += "<p style='margin:2px 0'>" + qs(describeFrameworks(*comparison_)) + "</p>";
    const QString repeats = qs(describeRepeats(*comparison_));
    verdicts_->setText(repeats.isEmpty() ? lines : lines + "<p style='margin:2px 0'>" + repeats + "</p>");
}

void ComparePage::showLayers() {
    if (!comparison_) return layers_->showNothing(tr("Each layer's error, side by side."));
    const Measure& measure = measures()[measureBox_->currentIndex()];
    const LayerComparison byLayer(*comparison_, measure);
    if (byLayer.layers.empty()) return layers_->showNothing(tr("None of these runs has probes that measured this."));
    TextTableView::Bars bars;
    double longest = 0;
    for (int row = 0; row < std::ssize(byLayer.layers); ++row) {
        for (int column = 0; column < std::ssize(byLayer.groups); ++column) {
            const double value = byLayer.values[row][column].value_or(NAN), severity = measure.severityOf(value);
            if (!(severity > 0) || std::isinf(severity)) continue;
            bars[{row, column + 1}] = {severity, styles_[byLayer.groups[column] - comparison_->groups.data()].color()};
            longest = std::max(longest, severity);
        }
    }
    for (auto& entry : bars) entry.second.length /= measure.scale == Measure::Scale::Fraction ? 1 : longest;
    layers_->showTable(byLayer.table(measure), bars);
}

void ComparePage::showProfiles(std::vector<StepProfile> profiles) {
    profiles_ = std::move(profiles);
    profiledVariant_->clear();
    for (size_t i = 0; i + 1 < profiles_.size(); ++i) profiledVariant_->addItem(qs(profiles_[i].name));
    profiledVariant_->setVisible(profiledVariant_->count() > 1);
    profileBar_->showIdle();
    showProfile();
}

void ComparePage::showProfile() {
    if (profiledVariant_->count() == 0)
        return profileTable_->showNothing(
            tr("Measure times a step of each ticked run on this machine, by layer and in casts, beside float32."));
    const StepProfile &profile = profiles_[profiledVariant_->currentIndex()], &float32 = profiles_.back();
    double longest = 0;
    for (const StepProfile* each : {&profile, &float32}) {
        for (const LayerTime& layer : each->layers) longest = std::max(longest, layer.total());
    }
    TextTableView::Bars bars;
    for (int row = 0; row < std::ssize(profile.layers); ++row) {
        const LayerTime& layerTime = profile.layers[row];
        for (int column = 1; const double time : {layerTime.forward, layerTime.backward, layerTime.casts,
                                                  layerTime.update, layerTime.total()}) {
            if (time > 0) bars[{row, column}] = {time / longest, theme().colorOf(profile.format)};
            ++column;
        }
        if (const double float32Time = float32.layers[row].total(); float32Time > 0)
            bars[{row, 6}] = {float32Time / longest, theme().colorOf(kFloat32)};
    }
    profileTable_->showTable(timeTable(profile, float32), bars);
    if (!profileBar_->isBusy()) profileBar_->showIdle(qs(explainTime(profile, float32)));
}

}  // namespace mantissa
