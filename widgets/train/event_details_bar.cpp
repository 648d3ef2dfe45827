#include "widgets/train/event_details_bar.h"

#include <QGridLayout>

#include "engine/runs/explain_run.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/train/event_list.h"

namespace mantissa {

EventDetailsBar::EventDetailsBar() {
    setProperty("role", "card");
    setObjectName("cause");
    auto* close = makeLink(tr("Close"), "closeCause");
    setWidgetNames(title_, "causeTitle", {});
    setWidgetNames(facts_, "causeFacts", {});
    setWidgetNames(explanation_, "causeWords", {});
    setWidgetNames(fix_, "fix", {});
    setWidgetNames(keep_, "keepFix", {});
    fix_->setProperty("role", "main");
    keep_->setToolTip(tr("Add the policies of this run's last fix to the project, as a new variant"));
    glyph_->setFixedSize(20, 20);
    facts_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    explanation_->setTextInteractionFlags(Qt::TextSelectableByMouse);

    auto* layout = new QGridLayout(this);
    layout->setContentsMargins(12, 8, 8, 8);
    layout->setHorizontalSpacing(10);
    layout->setVerticalSpacing(2);
    layout->addWidget(glyph_, 0, 0);
    layout->addWidget(title_, 0, 1);
    layout->addWidget(facts_, 0, 2);
    layout->addWidget(explanation_, 1, 1, 1, 2);
    layout->setColumnStretch(2, 1);
    for (int column = 3; QPushButton * button : {fix_, keep_, close}) layout->addWidget(button, 0, column++, 2, 1);
    connect(fix_, &QPushButton::clicked, this, &EventDetailsBar::fixRequested);
    connect(keep_, &QPushButton::clicked, this, &EventDetailsBar::keepRequested);
    connect(close, &QPushButton::clicked, this, &EventDetailsBar::dismissed);
    hide();
}

void EventDetailsBar::showDetails(const RunLog& run, const EventRecord& event, bool othersAreRunning) {
    const std::optional<Finding>& finding = event.finding;
    const bool isHarmless = eventPriority(event) == EventPriority::Harmless;
    glyph_->setGlyph(isHarmless ? Glyph::Note : event.isSkip() ? Glyph::Error : Glyph::Warning);
    title_->setText(finding              ? qs(titleOf(finding->kind))
                    : event.isFix()      ? tr("Fixed")
                    : event.changesRun() ? tr("Changed")
                                         : tr("Note"));
    QStringList facts;
    for (const auto& [what, fact] : eventDetails(event)) facts << qs(fmt::format("{}: {}", what, fact));
    facts_->setText(facts.join("  ·  "));
    facts_->setToolTip(plainToolTip(facts_->text()));
    explanation_->setText(qs(finding ? event.message + ' ' + adviceOn(*finding) : event.message));

    const auto isLaterFix = [&](const EventRecord& other) { return other.isFix() && other.step >= event.step; };
    const bool isLive = run.totals.status == RunStatus::Running,
               hasSnapshot = run.overflowSnapshotFor(event).has_value();
    fix_->setVisible(event.isSkip() && finding && finding->wideningMayCure() &&
                     std::ranges::none_of(run.events, isLaterFix));
    fix_->setEnabled(isLive || (hasSnapshot && !othersAreRunning));
    fix_->setToolTip(
        isLive ? tr("Run this layer in float32, and each after it until the value fits. Then restore the loss scale, "
                    "replay the batch as proof, and go on.")
        : !hasSnapshot
            ? tr("This run kept no weights for that step. Give the layer float32 on the Model page, and run it again.")
        : othersAreRunning
            ? tr("Other variants are still training. Stop them, or wait for them to end.")
            : tr("Go back to where this layer first overflowed, run it in float32 and each after it until the "
                 "value fits, and train on from there as a new run."));
    keep_->setVisible(fix_->isHidden() && fixedVariant(run));
    show();
}

}  // namespace mantissa
