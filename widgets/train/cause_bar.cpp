#include "widgets/train/cause_bar.h"

#include <QGridLayout>

#include "engine/runs/explanation.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

CauseBar::CauseBar() {
    setProperty("role", "card");
    setObjectName("cause");
    auto* close = makeLink(tr("Close"), "closeCause");
    setWidgetNames(title_, "causeTitle", {});
    setWidgetNames(facts_, "causeFacts", {});
    setWidgetNames(words_, "causeWords", {});
    setWidgetNames(fix_, "fix", {});
    setWidgetNames(keep_, "keepFix", {});
    fix_->setProperty("role", "main");
    keep_->setToolTip(tr("Add the policies of this run's last fix to the project, as a new variant"));
    glyph_->setFixedSize(20, 20);
    facts_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    words_->setTextInteractionFlags(Qt::TextSelectableByMouse);

    auto* layout = new QGridLayout(this);
    layout->setContentsMargins(12, 8, 8, 8);
    layout->setHorizontalSpacing(10);
    layout->setVerticalSpacing(2);
    layout->addWidget(glyph_, 0, 0);
    layout->addWidget(title_, 0, 1);
    layout->addWidget(facts_, 0, 2);
    layout->addWidget(words_, 1, 1, 1, 2);
    layout->setColumnStretch(2, 1);
    for (int column = 3; QPushButton * button : {fix_, keep_, close}) layout->addWidget(button, 0, column++, 2, 1);
    connect(fix_, &QPushButton::clicked, this, &CauseBar::fixRequested);
    connect(keep_, &QPushButton::clicked, this, &CauseBar::keepRequested);
    connect(close, &QPushButton::clicked, this, &CauseBar::dismissed);
    hide();
}

void CauseBar::showCause(const RunLog& run, const EventRecord& event, bool othersGoOn) {
    const std::optional<Finding>& finding = event.finding;
    const bool isHarmless = !finding || finding->kind == FindingKind::ScaleProbing;
    glyph_->setGlyph(isHarmless ? Glyph::Note : event.isSkip() ? Glyph::Error : Glyph::Warning);
    title_->setText(finding              ? qs(titleOf(finding->kind))
                    : event.isFix()      ? tr("Fixed")
                    : event.changesRun() ? tr("Changed")
                                         : tr("Note"));
    QStringList facts;
    for (const auto& [what, fact] : factsOf(event)) facts << qs(fmt::format("{}: {}", what, fact));
    facts_->setText(facts.join("  ·  "));
    facts_->setToolTip(plainToolTip(facts_->text()));
    words_->setText(qs(finding ? event.message + ' ' + adviceOn(*finding) : event.message));

    const auto isLaterFix = [&](const EventRecord& other) { return other.isFix() && other.step >= event.step; };
    const bool isLive = run.tally.status == RunStatus::Running,
               canBeTakenUp = run.overflowSnapshotFor(event).has_value();
    fix_->setVisible(event.isSkip() && finding && finding->wideningMayCure() &&
                     std::ranges::none_of(run.events, isLaterFix));
    fix_->setEnabled(isLive || (canBeTakenUp && !othersGoOn));
    fix_->setToolTip(
        isLive ? tr("Run this layer in float32, and each after it until the value fits. Then restore the loss scale, "
                    "replay the batch as proof, and go on.")
        : !canBeTakenUp
            ? tr("This run kept no weights for that step. Give the layer float32 on the Model page, and run it again.")
        : othersGoOn ? tr("Other variants are still training. Stop them, or wait for them to end.")
                     : tr("Go back to where this layer first overflowed, run it in float32 and each after it until the "
                          "value fits, and train on from there as a new run."));
    keep_->setVisible(fix_->isHidden() && fixedVariant(run));
    show();
}

}  // namespace mantissa
