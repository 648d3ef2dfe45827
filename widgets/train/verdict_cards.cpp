#include "widgets/train/verdict_cards.h"

#include <QPushButton>
#include <QScrollBar>
#include <QStyle>

#include "engine/diagnostics/memory_use.h"
#include "engine/diagnostics/verdict/verdict_message.h"
#include "widgets/common/card.h"
#include "widgets/common/controls.h"
#include "widgets/common/event_filters.h"
#include "widgets/common/labels.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/result_text.h"

namespace mantissa {
namespace {

constexpr double kMinCardLines = 13, kWideCardLines = 27;

/// Until a run is validated, its recent training loss is all that there is to go by.
std::string describeTrainingLoss(const RunLog& run) {
    constexpr size_t kRecentSteps = 50;
    double own = 0, twin = 0;
    for (const StepRecord& step : std::span(run.steps).last(std::min(kRecentSteps, run.steps.size()))) {
        if (!step.twinLoss || !std::isfinite(step.loss - *step.twinLoss)) continue;
        own += step.loss;
        twin += *step.twinLoss;
    }
    return twin == 0 ? "it has no result yet" : "so far the training loss " + describeRelativeLoss(own, twin);
}

QString describeReason(const RunLog& run, const Verdict& verdict) {
    const bool failedOtherwise = run.totals.status == RunStatus::Failed && verdict.safety != Safety::Unsafe &&
                                 verdict.reason != Verdict::Reason::Float32Fails;
    if (failedOtherwise) return asSentence(run.totals.reason);
    const bool lacksResult = verdict.reason == Verdict::Reason::NoScores && !verdict.loss;
    return asSentence(lacksResult ? describeTrainingLoss(run) : verdict.brief) + '.';
}

QString describeFacts(const RunLog& run) {
    const RunInfo& info = run.info;
    QStringList facts{qs(info.describePolicy()) + ' ' + describeFramework(info.policy.framework)};
    if (info.policy.framework == Framework::Ideal) facts.back() += VerdictCards::tr(", not Keras or PyTorch");
    if (info.memory && info.twinMemory && *info.twinMemory > 0 && !run.wasChanged()) {
        const double saved = 1 - *info.memory / *info.twinMemory;
        facts << (saved > 0 ? VerdictCards::tr("saves %1 of the memory").arg(qs(describePercent(saved)))
                            : VerdictCards::tr("saves no memory"));
    }
    facts << (info.isWatched() ? VerdictCards::tr("run\u00a0%1, a\u00a0watched\u00a0job")
                               : VerdictCards::tr("run\u00a0%1, one\u00a0seed"))
                 .arg(info.id);
    return facts.join(" · ");
}

}  // namespace

class VerdictCards::RunCard final : public Card {
public:
    RunCard() {
        marker_->setTextFormat(Qt::RichText);
        for (QLabel* label : {name_, layer_}) label->setMinimumWidth(1);
        for (const auto& [label, name] : {std::pair{name_, "verdictName"},
                                          {status_, "verdictStatus"},
                                          {reason_, "verdictReason"},
                                          {layer_, "verdictLayer"},
                                          {facts_, "verdictFacts"}})
            label->setObjectName(name);
        next->setObjectName("nextStep");
        ignoreSecondClick(next);
        reason_->setTextInteractionFlags(Qt::TextSelectableByMouse);
        body()->setSpacing(2);
        header()->setSpacing(0);
        header()->addWidget(marker_);
        header()->addWidget(name_);
        header()->addSpacing(8);
        header()->addWidget(status_, 0, Qt::AlignTop);
        header()->addStretch();
        auto* layerRow = new QHBoxLayout;
        layerRow->addWidget(layer_);
        layerRow->addWidget(showLayer);
        layerRow->addStretch();
        bottom_->setSpacing(3);
        bottom_->addWidget(facts_, 1);
        bottom_->addWidget(next, 0, Qt::AlignRight | Qt::AlignBottom);
        body()->addWidget(reason_);
        body()->addLayout(layerRow);
        body()->addStretch();
        body()->addLayout(bottom_);
    }

    void showRun(const RunLog& run, const Verdict& verdict, const SeriesStyle& style, std::span<const RunLog> all) {
        const bool isLive = run.totals.status == RunStatus::Running,
                   isUndecided = isLive && verdict.safety != Safety::Unsafe;
        marker_->setText(style.label({}));
        name_->setText(qs(run.info.label()));
        safety_ = isUndecided ? tr("TRAINING") : describeSafety(verdict.safety);
        framework_ = isUndecided ? "" : ' ' + describeFramework(run.info.policy.framework);
        const QString safety = isUndecided ? "" : qs(kSafeties.of(verdict.safety));
        if (status_->property("safety") != safety) {
            status_->setProperty("safety", safety);
            status_->style()->polish(status_);
        }
        reason_->setText(describeReason(run, verdict));
        worstLayer_ = describeWorstLayer(verdict);
        shortWorstLayer_ = describeWorstLayer(verdict, false);
        layer_->setToolTip(plainToolTip(worstLayer_));
        facts_->setText(describeFacts(run));
        setAccessibleName(tr("Verdict on %1").arg(qs(run.info.label())));
        const std::string divergence = run.totals.evidence ? describeDivergence(*run.totals.evidence) : "";
        setAccessibleDescription(isUndecided ? reason_->text() : qs(verdict.message + ' ' + divergence));
        setToolTip(plainToolTip(accessibleDescription()));
        facts_->setToolTip(run.info.memory && run.info.twinMemory
                               ? tr("Training would need %1 on hardware that has these formats, and %2 in float32.")
                                     .arg(qs(describeBytes(*run.info.memory)), qs(describeBytes(*run.info.twinMemory)))
                               : "");

        const EventRecord* const worst = verdict.worstLayerFinding();
        finding = worst == nullptr ? EventRecord{} : *worst;
        showLayer->setVisible(worst != nullptr);
        const auto isItsFix = [&](const RunLog& other) { return other.info.parent == run.info.id; };
        const auto isTraining = [](const RunLog& other) { return other.totals.status == RunStatus::Running; };
        step = std::ranges::any_of(all, isItsFix) ? std::nullopt : nextStepFor(run, verdict);
        next->setVisible(step.has_value());
        if (!step) return;
        next->setText(step->title);
        next->setEnabled(step->worksDuringTraining() || std::ranges::none_of(all, isTraining));
        next->setToolTip(plainToolTip(next->isEnabled() ? step->help : tr("Stop the run, or wait for it to end.")));
    }

    /// A narrow card stacks its last row, leaves the framework to that row, and the kind of finding to the tool tip.
    void setWide(bool isWide) {
        bottom_->setDirection(isWide ? QBoxLayout::LeftToRight : QBoxLayout::TopToBottom);
        status_->setText(isWide ? safety_ + framework_ : safety_);
        layer_->setText(isWide ? worstLayer_ : shortWorstLayer_);
    }

    QPushButton* showLayer = makeLink(tr("Show"), "showLayer");
    QPushButton* next = new QPushButton;
    EventRecord finding;
    std::optional<NextStep> step;

private:
    QString safety_, framework_, worstLayer_, shortWorstLayer_;
    QBoxLayout* bottom_ = new QHBoxLayout;
    QLabel* marker_ = new QLabel;
    QLabel* name_ = makeElidedLabel({}, "heading", Qt::ElideMiddle);
    QLabel* status_ = makeLabel({}, "status");
    QLabel* reason_ = makeParagraph({}, "");
    QLabel* layer_ = makeElidedLabel({}, "heading", Qt::ElideLeft);
    QLabel* facts_ = makeParagraph({}, "help");
};

VerdictCards::VerdictCards() {
    setWidgetNames(this, "verdictCards", tr("Verdicts"));
    auto* content = new QWidget;
    row_ = new QHBoxLayout(content);
    row_->setContentsMargins(0, 0, 0, 0);
    row_->setSpacing(10);
    setWidget(content);
    setWidgetResizable(true);
    setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setFocusPolicy(Qt::NoFocus);
    hide();
}

void VerdictCards::showRuns(std::span<const RunLog> runs, std::span<const Verdict> verdicts,
                            std::span<const SeriesStyle> styles) {
    // Spare cards are only hidden, since the click that replaced the runs may have come from one.
    for (size_t i = cards_.size(); i < runs.size(); ++i) {
        RunCard* const card = cards_.emplace_back(new RunCard);
        card->setObjectName(QString("verdict%1").arg(i));
        card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
        row_->addWidget(card, 1);
        connect(card->showLayer, &QPushButton::clicked, this,
                [this, card, i] { Q_EMIT layerRequested(i, EventRecord(card->finding)); });
        connect(card->next, &QPushButton::clicked, this, [this, card, i] {
            if (const std::optional<NextStep> step = card->step) Q_EMIT nextStepRequested(i, *step);
        });
    }
    for (size_t i = 0; i < cards_.size(); ++i) {
        if (i < runs.size()) cards_[i]->showRun(runs[i], verdicts[i], styles[i], runs);
        cards_[i]->setVisible(i < runs.size());
    }
    setHidden(runs.empty());
    fitHeight();
}

void VerdictCards::resizeEvent(QResizeEvent* event) {
    QScrollArea::resizeEvent(event);
    fitHeight();
}

void VerdictCards::fitHeight() {
    const int count = static_cast<int>(std::ranges::count(cards_, false, &QWidget::isHidden));
    if (count == 0) return;
    const int line = fontMetrics().height(), narrowest = qRound(kMinCardLines * line);
    const int share = (width() + row_->spacing()) / count - row_->spacing(), cardWidth = std::max(share, narrowest);
    int height = 0;
    for (RunCard* card : cards_) {
        card->setMinimumWidth(narrowest);
        card->setWide(cardWidth >= kWideCardLines * line);
        if (!card->isHidden()) height = std::max(height, card->heightForWidth(cardWidth));
    }
    widget()->setFixedHeight(height);
    setFixedHeight(height + (share < narrowest ? horizontalScrollBar()->sizeHint().height() : 0));
}

}  // namespace mantissa
