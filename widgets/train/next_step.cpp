#include "widgets/train/next_step.h"

#include <QCoreApplication>

#include "engine/runs/explain_run.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

struct NextStepText {
    Q_DECLARE_TR_FUNCTIONS(NextStep)
};

NextStep askAdvisor() {
    return {NextStep::Kind::Advise, NextStepText::tr("Ask the Advisor"),
            NextStepText::tr("Search for the fewest layers that must be wider")};
}

NextStep editSettings(const QString& help) {
    return {NextStep::Kind::EditSettings, NextStepText::tr("Open the Settings"), help};
}

NextStep stepForFinding(const RunLog& run, const EventRecord& event) {
    using enum RemedyKind;
    const Finding finding = event.finding.value_or(Finding{});
    RemedyKind remedy = remedyKindOf(finding, event.layer);
    if (remedy == ScaleDynamically && run.info.scaling == LossScaleMode::Dynamic) remedy = Float32;
    const auto tryIt = [&](const QString& title) {
        return NextStep{NextStep::Kind::TryRemedy, title,
                        NextStepText::tr("Add a copy of this variant with that change, and train it"), event, remedy};
    };
    switch (remedy) {
        case AskAdvisor: return askAdvisor();
        case CorrectRow:
        case SlowScaleGrowth:
        case TrainLonger:
        case ChangeOptimizer: return editSettings(qs(remedyFor(finding, event.layer)));
        case TurnScalingOff: return tryIt(NextStepText::tr("Turn Scaling Off"));
        case MixedPolicy: return tryIt(NextStepText::tr("Use Master Weights"));
        case ScaleDynamically: return tryIt(NextStepText::tr("Scale the Loss"));
        case SixteenBitOperands:
        case SixteenBits: return tryIt(NextStepText::tr("Give It 16 Bits"));
        case Float32: break;
    }
    return tryIt(NextStepText::tr("Keep in float32"));
}

NextStep trainSeeds(const QString& title, int64_t seeds) {
    return {.kind = NextStep::Kind::TrainSeeds,
            .title = title.arg(seeds),
            .help = NextStepText::tr("Train this variant on that many seeds, and judge them together"),
            .seeds = seeds};
}

}  // namespace

bool canBeFixed(const RunLog& run, const EventRecord& event) {
    const auto isLaterFix = [&](const EventRecord& other) { return other.isFix() && other.step >= event.step; };
    return !run.info.isWatched() && event.isSkip() && event.finding && event.finding->wideningMayCure() &&
           std::ranges::none_of(run.events, isLaterFix) &&
           (run.totals.status == RunStatus::Running || run.overflowSnapshotFor(event));
}

std::optional<NextStep> nextStepFor(const RunLog& run, const Verdict& verdict) {
    using enum Verdict::Reason;
    constexpr int64_t kSeedsToConfirm = 3, kMaxSeeds = 100;
    if (run.info.isWatched()) return std::nullopt;  // Its model is not the open project.
    const EventRecord* const worst = verdict.worstLayerFinding();
    if (worst != nullptr && canBeFixed(run, *worst))
        return NextStep{NextStep::Kind::Fix, NextStepText::tr("Keep in float32"),
                        NextStepText::tr("Run this layer in float32, and each after it until the value fits. Then go "
                                         "on from where it overflowed."),
                        *worst};
    if (run.totals.status == RunStatus::Running) return std::nullopt;
    if (verdict.safety != Safety::Unsafe && fixedVariant(run))
        return NextStep{NextStep::Kind::KeepFix, NextStepText::tr("Keep as a Variant"),
                        NextStepText::tr("Add the policies of this run's last fix to the project")};
    if (verdict.safety == Safety::Unsafe || verdict.reason == OpenFinding)
        return verdict.findings.empty() || run.wasChanged() ? askAdvisor()
                                                            : stepForFinding(run, verdict.findings.front());
    if (run.totals.status == RunStatus::Stopped || run.totals.status == RunStatus::Interrupted)
        return NextStep{NextStep::Kind::Resume, NextStepText::tr("Resume"),
                        NextStepText::tr("Train on to the last step")};
    if (verdict.reason != Chance && verdict.reason != WithinTolerance) return editSettings(qs(verdict.message));
    if (run.wasChanged()) return std::nullopt;  // Other seeds would not repeat the change.
    return verdict.reason == Chance
               ? trainSeeds(NextStepText::tr("Settle It, %1 Seeds"), std::min(verdict.seedsNeeded, kMaxSeeds))
               : trainSeeds(NextStepText::tr("Confirm, %1 Seeds"), kSeedsToConfirm);
}

}  // namespace mantissa
