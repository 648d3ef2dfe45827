#include "widgets/advise/advise_page.h"

#include <QFormLayout>

#include "widgets/common/card.h"
#include "widgets/common/controls.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"
#include "widgets/train/plot_commands.h"

namespace mantissa {

AdvisePage::AdvisePage(EditorState& editor) : editor_(editor) {
    auto* adviceCard = new Card(tr("Advice"));
    setWidgetNames(summary_, "advice", {});
    setWidgetNames(keep_, "keepAdvice", {});
    setWidgetNames(trials_, "trials", tr("Trials"));
    adviceCard->header()->addStretch();
    adviceCard->header()->addWidget(keep_);
    adviceCard->body()->addWidget(summary_);
    adviceCard->body()->addWidget(evidence_, 1);
    evidence_->wrapLastColumn();
    auto* log = new Card(tr("Trials"));
    trials_->setProperty("role", "log");
    trials_->setWordWrap(true);
    trials_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    noTrials_->setAlignment(Qt::AlignCenter);
    log->body()->addWidget(trials_, 1);
    log->body()->addWidget(noTrials_, 1);

    curveCard_->body()->addWidget(curve_, 1);
    curveCard_->outlineWhileFocused(curve_);
    addExportCommands(curve_, {tr("Harm"), curveCard_, [this] { return curve_->csv(); },
                               [this](const QString& error) { summary_->setText(error); }});

    auto* grid = new QGridLayout;
    grid->addWidget(makeSettingsCard(), 0, 0, 2, 1);
    grid->addWidget(adviceCard, 0, 1);
    auto* lower = new QHBoxLayout;
    for (Card* card : {curveCard_, log}) {
        card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        lower->addWidget(card, 1);
    }
    grid->addLayout(lower, 1, 1);
    grid->setRowStretch(0, 3);
    grid->setRowStretch(1, 2);
    QVBoxLayout* layout = makePageLayout(this);
    layout->addWidget(makeLabel(tr("Advise"), "title"));
    layout->addLayout(grid, 1);

    connect(keep_, &QPushButton::clicked, this, [this] {
        if (shown_) Q_EMIT keepRequested(*shown_, advice_.widensLosses);
    });
    connect(curve_, &TradeOffChart::planPicked, this, &AdvisePage::showPlan);
    connect(evidence_, &QTableView::clicked, this, [this](const QModelIndex& index) {
        editor_.selectLayers({index.siblingAtColumn(0).data().toString().toStdString()});
    });
    connect(&editor, &EditorState::analysisChanged, this, [this] {
        QStringList names;
        for (const Variant& variant : editor_.project().variants) names << qs(variant.name);
        setItems(start_, names);
    });
    connect(&editor, &EditorState::projectReplaced, this, [this] {
        const auto suitBudget = [this] {
            seconds_->setValue(static_cast<int>(defaultAdviceSeconds(*editor_.project().weights)));
        };
        connect(&editor_, &EditorState::analysisChanged, this, suitBudget, Qt::SingleShotConnection);
    });
    clear();
}

QWidget* AdvisePage::makeSettingsCard() {
    setWidgetNames(policy_, "advisedPolicy", {});
    setWidgetNames(start_, "advisedStart", {});
    setWidgetNames(tolerance_, "advisedTolerance", {});
    setWidgetNames(seconds_, "advisedSeconds", {});
    setWidgetNames(subject_, "advisedSubject", {});
    subject_->addItems({tr("Training"), tr("Inference")});
    subject_->setToolTip(
        tr("Training judges the project's run. Inference judges the predictions of its present weights."));
    policy_->setEditable(true);
    for (const std::vector<Policy>& group : commonPolicies()) {
        for (const Policy& policy : group) {
            if (!policy.infers && !policy.displayFormat().holds(kFloat32)) policy_->addItem(qs(policy.name()));
        }
    }
    policy_->setCurrentIndex(policy_->findText(qs(kMixedFloat16.name())));
    start_->setToolTip(
        tr("Its framework, its loss scaling, its way of updating and its layers' own policies are kept"));
    for (QComboBox* box : {policy_, start_}) box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    tolerance_->setRange(0, 100);
    tolerance_->setValue(100 * kDefaultTolerance);
    tolerance_->setSuffix(tr(" % of the loss"));
    seconds_->setRange(1, 24 * 3600);
    seconds_->setValue(static_cast<int>(AdviceLimits{}.seconds));
    seconds_->setSuffix(tr(" s"));
    setWidgetNames(narrowShare_, "advisedShare", {});
    narrowShare_->setRange(0, 100);
    narrowShare_->setSingleStep(10);
    narrowShare_->setSuffix(tr(" % of the recipe"));
    narrowShare_->setSpecialValueText(tr("As much as is safe"));
    narrowShare_->setToolTip(tr("For an FP8 or FP4 recipe: tries the plan that keeps this share of its arithmetic"));

    auto* card = new Card(tr("What would make it safe?"));
    fixWidthInLines(card, 19);
    card->body()->addWidget(makeParagraph(tr("Tries the policy beside float32. If it is unsafe, tries loss scaling, "
                                             "master weights and wider layers, and keeps only what is needed."),
                                          "help"));
    auto* form = new QFormLayout;
    form->setVerticalSpacing(6);
    form->setHorizontalSpacing(10);
    form->setFieldGrowthPolicy(QFormLayout::AllNonFixedFieldsGrow);
    form->addRow(tr("Judge"), subject_);
    form->addRow(tr("Target policy"), policy_);
    form->addRow(tr("Start from"), start_);
    form->addRow(tr("Tolerance"), tolerance_);
    form->addRow(tr("Keep narrow"), narrowShare_);
    form->addRow(tr("Time budget"), seconds_);
    card->body()->addSpacing(6);
    card->body()->addLayout(form);
    card->body()->addWidget(job_);
    card->body()->addStretch();
    return card;
}

Variant AdvisePage::target() const {
    Variant variant = editor_.project().variants.at(std::max(start_->currentIndex(), 0));
    variant.policies.global = Policy::parse(policy_->currentText().trimmed().toStdString());
    return variant;
}

AdviceLimits AdvisePage::limits() const {
    return {.tolerance = tolerance_->value() / 100,
            .seconds = static_cast<double>(seconds_->value()),
            .narrowShare = narrowShare_->value() == 0 ? std::nullopt : std::optional(narrowShare_->value() / 100.0)};
}

void AdvisePage::clear() {
    trials_->clear();
    trials_->hide();
    noTrials_->show();
    showAdvice({});
}

void AdvisePage::addCandidateRun(const QString& text) {
    noTrials_->hide();
    trials_->show();
    trials_->addItem(QString::number(trials_->count() + 1) + ".  " + text);
    trials_->scrollToBottom();
}

void AdvisePage::showAdvice(const Advice& advice) {
    advice_ = advice;
    curveCard_->setVisible(!advice.curve.empty());
    curveCard_->heading()->setText(advice.harmMeasure.empty() ? tr("Harm")
                                                              : tr("Harm, as %1").arg(qs(advice.harmMeasure)));
    curve_->showCurve(advice);
    showAdvisedPlan();
}

void AdvisePage::showAdvisedPlan() {
    shown_ = advice_.variant;
    keep_->setVisible(shown_.has_value());
    summary_->setText(qs(advice_.summary));
    TextTable table{{"Layer", "Policy", "Evidence"}};
    for (const auto& [layer, policy, evidence] : advice_.kept) table.push_back({layer, policy.name(), evidence});
    if (!advice_.kept.empty()) return evidence_->showTable(table);
    evidence_->showNothing(advice_.summary.empty()
                               ? tr("Press Advise. Each layer that must stay wider is listed here, with the evidence.")
                               : "");
}

void AdvisePage::showPlan(size_t index) {
    const Advice::TradeOff& plan = advice_.curve.at(index);
    if (plan.isAdvised) return showAdvisedPlan();
    shown_ = plan.variant;
    keep_->show();
    summary_->setText(
        tr("This is not the advised plan. It keeps %1 of the recipe's arithmetic narrow. ")
            .arg(qs(describePercent(plan.narrowShare))) +
        (plan.safety ? tr("In its trial it was %1.").arg(qs(kSafeties.of(*plan.safety)))
                     : tr("It has not been trained. Add it as a variant, or enter its share under Keep narrow.")) +
        (plan.changedAnswers ? tr(" On the same weights, %1 of its answers clearly differ from float32's.")
                                   .arg(qs(describePercent(*plan.changedAnswers)))
                             : QString()));
    TextTable table{{"Layer", "Policy"}};
    for (const auto& [layer, policy] : plan.variant.policies.overrides) table.push_back({layer, policy.name()});
    table.size() > 1 ? evidence_->showTable(table) : evidence_->showNothing({});
}

}  // namespace mantissa
