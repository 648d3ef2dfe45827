#include "widgets/train/event_details_bar.h"

#include <QGridLayout>

#include "engine/runs/explain_run.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/train/event_list.h"
#include "widgets/train/next_step.h"

namespace mantissa {

EventDetailsBar::EventDetailsBar() {
    setObjectName("cause");
    auto* close = makeLink(tr("Close"), "closeCause");
    setWidgetNames(title_, "causeTitle", {});
    setWidgetNames(runName_, "causeRun", {});
    setWidgetNames(explanation_, "causeWords", {});
    setWidgetNames(fix_, "fix", {});
    setWidgetNames(keep_, "keepFix", {});
    keep_->setToolTip(tr("Add the policies of this run's last fix to the project, as a new variant"));
    glyph_->setFixedSize(20, 20);
    explanation_->setTextInteractionFlags(Qt::TextSelectableByMouse);

    auto* layout = new QGridLayout(this);
    layout->setContentsMargins(0, 0, 0, 0);
    layout->setHorizontalSpacing(10);
    layout->setVerticalSpacing(2);
    layout->addWidget(glyph_, 0, 0);
    layout->addWidget(title_, 0, 1);
    layout->addWidget(runName_, 0, 2);
    layout->addWidget(explanation_, 1, 1, 1, 5);
    layout->setColumnStretch(2, 1);
    for (int column = 3; QPushButton * button : {fix_, keep_, close}) layout->addWidget(button, 0, column++);
    connect(fix_, &QPushButton::clicked, this, &EventDetailsBar::fixRequested);
    connect(keep_, &QPushButton::clicked, this, &EventDetailsBar::keepRequested);
    connect(close, &QPushButton::clicked, this, &EventDetailsBar::dismissed);
    hide();
}

void EventDetailsBar::showDetails(const RunLog& run, const EventRecord& event, bool namesRun) {
    const std::optional<Finding>& finding = event.finding;
    const bool isHarmless = eventPriority(event) == EventPriority::Harmless;
    glyph_->setGlyph(isHarmless ? Glyph::Note : event.isSkip() ? Glyph::Error : Glyph::Warning);
    title_->setText(finding              ? qs(titleOf(finding->kind))
                    : event.isFix()      ? tr("Fixed")
                    : event.changesRun() ? tr("Changed")
                                         : tr("Note"));
    runName_->setText(namesRun ? qs(run.info.label()) : QString());
    QStringList facts;
    for (const auto& [what, fact] : eventDetails(event)) facts << qs(fmt::format("{}: {}", what, fact)).toHtmlEscaped();
    title_->setToolTip("<p>" + facts.join("<br>") + "</p>");
    explanation_->setText(qs(finding ? event.message + ' ' + adviceOn(*finding) : event.message));

    fix_->setVisible(canBeFixed(run, event));
    fix_->setToolTip(
        run.totals.status == RunStatus::Running
            ? tr("Run this layer in float32, and each after it until the value fits. Then restore the loss scale, "
                 "replay the batch as proof, and go on.")
            : tr("Go back to where this layer first overflowed, run it in float32 and each after it until the "
                 "value fits, and train on from there as a new run."));
    keep_->setVisible(fix_->isHidden() && fixedVariant(run));
    show();
}

}  // namespace mantissa
